"""What the words of an event column, and its name, say about the event."""

import re
from difflib import SequenceMatcher

_SYNONYMS = dict.fromkeys(("dead", "died", "deceased", "expired", "fatal"), "death") | {"y": "yes", "1": "yes"}
_NEGATED = re.compile(r"\b(?:no|not|never|without|free (?:of|from))\b([^,;()]+)|\bnon\W+(\w+)|(\w+)\W+free\b")
_SHORTEST_WITH_SLIPS = 4  # Shorter words that differ by a letter, such as CR and PR, are different codes.
_CENSORING = re.compile(r"cnsr|censor|censur|zensiert|\bcens\b")
_NO_EVENT = re.compile(
    r"alive|\b(?:surviv(?:ed|es?|ors?|ing)|living|live[ds]|ongoing|still|vivante?|viv[oa]|lebend|lebt|(?:ü|ue)berlebt)\b"
    r"|^(?:is )?survival$|free(?: flag| status| yn)?$|\bfree (?:of|from)\b"
    r"|^(?:is |has |had |did )?(?:no|not|never|without) |\bnon? ?event"
)
_NOT_ALIVE = re.compile(r"\b(?:not|non) ?(?:alive|surviv|living)")


def names_no_event(name: str) -> bool:
    """Whether a column's name, such as "CNSR", "is_alive" or "RelapseFree", says that 1 is the absence of the event."""
    words = " ".join(_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    return bool(_CENSORING.search(words) or (_NO_EVENT.search(words) and not _NOT_ALIVE.search(words)))


def may_be_meant(value: str, event: str) -> bool:
    """Both are in lower case. "deaht", "died" and "death (cardiac)" may mean "death"; "no death" does not."""
    words, event_words = _words(value), _words(event)
    denied = _negated(value) ^ _negated(event)
    if not re.search(r"[^\W\d_]|\?", value) or not words or not event_words:
        return False
    if "".join(words) == "".join(event_words) or _abbreviates(event_words, words) or _abbreviates(words, event_words):
        return True
    affirmed = [word for word in words if _meaning(word) not in denied]
    return all(any(_alike(word, other) for other in affirmed) for word in event_words)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text)


def _meaning(word: str) -> str:
    return _SYNONYMS.get(word, word)


def _negated(text: str) -> set[str]:
    """In "non-fatal MI" only "fatal" is denied."""
    return {_meaning(word) for phrases in _NEGATED.findall(text) for word in _words(" ".join(phrases))}


def _abbreviates(short: list[str], long: list[str]) -> bool:
    """MI is short for "myocardial infarction", and is the end of STEMI."""
    if len(short) > 1 or not re.fullmatch(r"[a-z]{2,3}", short[0]):
        return False
    is_kind = len(long) == 1 and re.fullmatch(rf"(?!no|un)[a-z]{{1,4}}{short[0]}", long[0])
    return bool(is_kind) or short[0] == "".join(word[0] for word in long)


def _alike(first: str, second: str) -> bool:
    """The same word or a synonym, perhaps with another ending or one slip of the pen."""
    short, long = sorted((first, second), key=len)
    if _meaning(short) == _meaning(long):
        return True
    if not (short + long).isalpha() or len(short) < _SHORTEST_WITH_SLIPS - 1:
        return False
    match = SequenceMatcher(None, short, long)
    if len(long) < _SHORTEST_WITH_SLIPS:
        return match.quick_ratio() == 1  # the same letters
    return long.startswith(short) or match.ratio() >= (len(long) - 1) / len(long)
