"""A result as plain values, without the ids or the follow-up of the few who were left out."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from lagmark.cohort import Exclusion
from lagmark.records.result import ChiSquare, Effect, Parameter, Result, anonymous

_RECORDS = {"effects": Effect, "parameters": Parameter, "tests": ChiSquare, "left_out": Exclusion}


def stored_result(result: Result) -> dict[str, Any]:
    stored = asdict(replace(result, left_out=()))
    left_out = anonymous(result.left_out)
    stored["left_out"] = [{"what": each.what, "count": each.count, "reason": each.reason} for each in left_out]
    return stored


def restored_result(stored: dict[str, Any]) -> Result:
    size = len(stored["effects"])
    parts: dict[str, Any] = {name: tuple(kind(**each) for each in stored[name]) for name, kind in _RECORDS.items()}
    parts |= {name: tuple(stored[name]) for name in ("markers", "notes")}
    parts["estimate"] = np.array(stored["estimate"], dtype=float).reshape(size)
    parts["vcov"] = np.array(stored["vcov"], dtype=float).reshape(size, size)
    return Result(**stored | parts)
