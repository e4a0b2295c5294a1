"""Exit codes, and what goes to the standard error stream."""

from enum import IntEnum

import click

from lagmark.errors import LagmarkError, printable


class Exit(IntEnum):
    OK = 0
    BAD_INPUT = 2
    NO_FIT = 3
    WOULD_OVERWRITE = 4
    AUDIT_FAILED = 5
    INTERRUPTED = 130


class OverwriteError(LagmarkError):
    """The run would replace files that it was not told to replace."""


def tell(message: str) -> None:
    """Messages may quote the data."""
    safe = "\n".join(map(printable, message.split("\n")))
    click.echo(f"lagmark: {safe}", err=True)
