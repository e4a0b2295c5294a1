"""What the user has said about a file."""

import re
from dataclasses import dataclass
from functools import cached_property

from lagmark.errors import LagmarkError, require_choice
from lagmark.io.cells import CellRules
from lagmark.io.names import name_key

_ID_NAME = re.compile(r"(?i:(^|[^a-z]|subj|subject|sample|pat|patient|participant)id)$|[a-z]I[dD]$")


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read`. `keys` are columns of ids, which become numbers only if they spell the same after."""

    sheet: str | int | None = None
    text: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    rules: CellRules = CellRules()  # noqa: RUF009 (frozen)
    decimal: str | None = None
    separator: str | None = None
    skip: int | None = None
    encoding: str | None = None
    filters: tuple[str, ...] = ()  # columns that select rows, in which NA may be a code: sodium, or North America
    has_names: bool = False  # whether the first column of words names the rows, as a matrix's does

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", self.separator):
            raise LagmarkError(f"separator={self.separator!r} must be one character, such as ',', ';' or a tab.")
        if self.skip is not None and (not isinstance(self.skip, int) or self.skip < 0):
            raise LagmarkError(f"skip={self.skip!r} must be the number of rows above the header.")

    @cached_property
    def _name_keys(self) -> dict[str, set[str]]:
        return {option: set(map(name_key, getattr(self, option))) for option in ("text", "keys", "filters")}

    def is_text(self, name: str) -> bool:
        """Whether a column was declared to be text."""
        return name_key(name) in self._name_keys["text"]

    def is_key(self, name: str) -> bool:
        """Whether a column holds ids, by declaration or by its name."""
        return name_key(name) in self._name_keys["keys"] or _ID_NAME.search(name) is not None

    def is_label(self, name: str) -> bool:
        """Whether a column's cells keep their spelling, however much they look like numbers."""
        return self.is_text(name) or self.is_key(name)

    def is_filter(self, name: str) -> bool:
        """Whether a column selects the rows to keep."""
        return name_key(name) in self._name_keys["filters"]

    def allow_only(self, allowed: tuple[str, ...], kind: str) -> None:
        """Refuse the options that mean nothing for this kind of file."""
        for option in ("sheet", "decimal", "separator", "skip", "encoding"):
            if option not in allowed and getattr(self, option) is not None:
                raise LagmarkError(f"{option}= does not apply to {kind}. Leave it out.")
