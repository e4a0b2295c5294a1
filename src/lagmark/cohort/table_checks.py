"""The checks that a cohort makes of a quantity, for the columns of a ready-made table."""

from functools import cached_property

from lagmark.arrays import Floats
from lagmark.cohort.missing_codes import CODES, require_no_codes
from lagmark.cohort.tables import Table
from lagmark.cohort.units import mixed_units, require_one_unit, units_columns


class TableChecks:
    """Each column is judged once, on all the rows."""

    def __init__(self, table: Table, codes: Floats = CODES) -> None:
        self._table, self._codes = table, codes
        self._sound: set[str] = set()

    @cached_property
    def _units(self) -> dict[str, str]:
        return units_columns(self._table, self._table.names)

    def require_quantity(self, name: str) -> None:
        """Refuse a column that is to be used as numbers if it has stray text, missing codes or several units."""
        table = self._table
        name = table.names.require(name)
        if name in self._sound or table.typed(name).dtype.kind not in "iuf":
            return
        if name in self._units:
            units = table.frame[self._units[name]][table.typed(name).notna()]
            require_one_unit(name, mixed_units(name, units), table.rules)
        require_no_codes(name, table.numbers(name), table.rules, self._codes)
        self._sound.add(name)
