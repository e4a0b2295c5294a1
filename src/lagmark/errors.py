"""The one exception for bad input, and the phrases that its messages share."""

import difflib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class LagmarkError(ValueError):
    """Input that lagmark cannot use. The message names the cause and the mend."""


class UnfitError(LagmarkError):
    """Data that cannot support the model. A scan reports `status` for that feature and goes on."""

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


def first_few(items: Iterable[object], shown: int = 5) -> str:
    """List the first items and count the rest: "3, 7, 9 and 12 more"."""
    remaining = iter(items)
    listed = ", ".join(str(item) for item in islice(remaining, shown))
    more = sum(1 for _ in remaining)
    return f"{listed} and {more:,} more" if more else listed


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a name cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def encodable(text: str) -> str:
    """Text that `print` can write: what the standard output's encoding lacks, such as Greek in cp1252, is escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one or, failing that, lists a few."""
    by_folded = {str(candidate).casefold(): str(candidate) for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"The choices are {first_few(by_folded.values(), 12)}." if by_folded else "There is none to choose from."


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Refuse an option's value unless it is one of the choices."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise LagmarkError(f"{option}={value!r} is not known. {did_you_mean(str(value), choices)}")


def known_options(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Refuse a misspelt option with the nearest name."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        for name in options:
            if name not in known:
                owner = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]
                raise LagmarkError(f"{name}= is not an option of {owner}(). {did_you_mean(name, known)}")
        return function(*arguments, **options)

    return checked
