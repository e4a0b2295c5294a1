"""Columns of units, and results that they show to be on more than one scale."""

import re

import pandas as pd

from lagmark.cohort.tables import Table
from lagmark.errors import UnfitError, first_few
from lagmark.io.cells import MISSING_AMONG_NUMBERS, CellRules
from lagmark.io.names import Names, folded, name_key

STATUS = "mixed_units"
_CELLS_EXAMINED = 2_000
_POWERS = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "u": -6, "mc": -6, "micro": -6, "n": -9, "p": -12, "f": -15}
_PREFIX = f"({'|'.join(_POWERS)})"
_AMOUNT = rf"(?:x?10[\^*e]?(\d+)|{_PREFIX}(g|mol|eq|i?u|kat|osm|cells?|copies|l|))"
_CONCENTRATION = re.compile(rf"{_AMOUNT}/{_PREFIX}l")
# "10 mg/kg" is a dose, and "3.5-5.0 g/dL" a range.
_UNIT = re.compile(rf"{_AMOUNT}/({_PREFIX}(l|g|mol|m2)|min|hr?)\b.*|%|[kmunp](g|mol)|[cmun]m|fl|lbs?|mmhg|kpa|°[cf]")
_UNIT_WORD = re.compile(r"unit(?:of)?measure(?:ment)?|unit[eé]?s?|uom|einheit|unidade?|eenheid|enhe[td]|unità")
_SURE_NAME = re.compile(r"unitofmeasure|unitconceptid|(uom|avalu|resu)$")
_FILLERS = re.compile(r"result|value|lab|test|conceptid|sourcevalue|name|code")
_OF_ANOTHER = re.compile(r"orig|raw|dose|age$|time|range|ref")


def units_columns(table: Table, names: Names, default: str | None = None) -> dict[str, str]:
    """Each column's column of units. One that mentions none of `names` is `default`'s, or else its neighbour's."""
    named: dict[str, str] = {}
    unnamed: dict[str, list[tuple[bool, int, str]]] = {}
    for place, (name, dtype) in enumerate(table.frame.dtypes.items()):
        if dtype.kind not in "OUiuf" or not _holds_units(table.frame, name, dtype.kind in "OU"):
            continue
        stem = _UNIT_WORD.sub("", name_key(re.sub(r"\W", " ", name)))
        owners = _owners(name, stem, names)
        named |= dict.fromkeys(owners, name)
        if not owners and not _OF_ANOTHER.search(stem) and not name.upper().endswith("RESU") and (default or place):
            owner = default or table.frame.columns[place - 1]
            # Of "unit" and "unit_si", the second goes with "result_si".
            own = _FILLERS.sub("", stem)
            unnamed.setdefault(owner, []).append((own not in name_key(owner), -len(own), name))
    return {owner: min(found)[-1] for owner, found in unnamed.items()} | named


def _owners(name: str, stem: str, names: Names) -> list[str]:
    """CDISC ends a unit's name in U. Its standard units also describe AVAL, unless that has its own."""
    standard = [f"{name[:-1]}N", f"{name[:-1]}C", *(["AVAL"] if "AVALU" not in names else [])]
    meant = standard if name.upper().endswith("STRESU") else [stem, re.sub(r"[uU]$", "", name)]
    return [found for each in meant if (found := names.find(each)) and found != name]


def _holds_units(frame: pd.DataFrame, name: str, is_text: bool) -> bool:
    """By its cells, whatever its name. A column named "unit" may be a hospital's."""
    is_named = _UNIT_WORD.search(name.lower()) or name.upper().endswith(("AVALU", "RESU"))
    if not is_text:
        return bool(is_named) and name_key(name) == "unitconceptid"  # OMOP's
    if is_named and _SURE_NAME.search(name_key(name)):
        return True
    cells = frame[name] if is_named else frame[name].iloc[:: 1 + len(frame) // _CELLS_EXAMINED]
    is_unit = [_UNIT.fullmatch(_compact(text)) is not None for text in cells.dropna().unique()[:_CELLS_EXAMINED]]
    return any(is_unit) if is_named else 2 * sum(is_unit) > len(is_unit)


def _compact(unit: object) -> str:
    return re.sub(r"[\s\[\]]", "", folded(unit)).replace("×", "x").replace("mm3", "ul").replace("μ", "u")


def _scale(unit: object) -> object:
    """One key for the spellings of a unit: µg/L is ng/mL, and 10^9/L is K/µL."""
    written = _CONCENTRATION.fullmatch(_compact(unit))
    if written is None:
        return _compact(unit)
    power, prefix, amount, volume = written.groups()
    kind = "" if power or amount.startswith("cell") else amount.removeprefix("i")
    return kind, (int(power) if power else _POWERS[prefix]) - _POWERS[volume]


def mixed_units(feature: str, units: pd.Series) -> str | None:
    """If a feature's results have several units, a sentence that says so."""
    found = {
        _scale(unit): str(unit).strip() for unit in units.dropna().unique() if folded(unit) not in MISSING_AMONG_NUMBERS
    }
    if len(found) < 2:
        return None
    return f"'{feature}' has results in {first_few(sorted(found.values()))}, according to the column '{units.name}'."


def require_one_unit(name: str, fault: str | None, rules: CellRules) -> None:
    """Refuse results in several units, unless the user has said that they are the same."""
    if fault and name_key(name) not in map(name_key, rules.same_units):
        raise UnfitError(
            f"{fault} Convert them to one unit, or keep the rows of one with read(where=). If they are on one scale "
            f"already, give same_units=['{name}'].",
            STATUS,
        )
