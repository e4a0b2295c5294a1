"""Whether one value of an event column may be another way of writing a second."""

import re

_SYNONYMS = ({"death", "dead", "died", "deceased"}, {"yes", "y", "1"})
_NEGATIONS = {"no", "not", "non", "never", "without", "free"}
_SHORTEST_WITH_SLIPS = 4  # Shorter words that differ by a letter, such as CR and PR, are different codes.


def may_be_meant(value: str, event: str) -> bool:
    """Both are in lower case. "deaht", "died" and "death (cardiac)" may mean "death"; "no death" does not."""
    words, event_words = (re.findall(r"[^\W_]+", text) for text in (value, event))
    if not re.search(r"[^\W\d_]|\?", value) or _NEGATIONS & {*words} != _NEGATIONS & {*event_words}:
        return False
    joined, event_joined = "".join(words), "".join(event_words)
    if joined == event_joined or any({joined, event_joined} <= group for group in _SYNONYMS):
        return True
    if event_words and {*event_words} <= {*words}:
        return True
    differing = [pair for pair in zip(words, event_words, strict=False) if pair[0] != pair[1]]
    return len(words) == len(event_words) and all(_is_slip(*pair) for pair in differing)


def _is_slip(first: str, second: str) -> bool:
    """One letter added, dropped or changed, or two swapped; or another ending."""
    short, long = sorted((first, second), key=len)
    if not (short + long).isalpha():
        return False
    if len(short) >= _SHORTEST_WITH_SLIPS - 1 and long.startswith(short):
        return True
    if len(long) < _SHORTEST_WITH_SLIPS:
        return len(long) > 2 and sorted(short) == sorted(long)
    at = next((place for place, (a, b) in enumerate(zip(short, long, strict=False)) if a != b), len(short))
    ours, theirs = short[at:], long[at:]
    return theirs[1:] in (ours, ours[1:]) or theirs == ours[1::-1] + ours[2:]
