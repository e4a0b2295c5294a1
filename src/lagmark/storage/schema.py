"""What a model file holds, key by key. A change here needs a new format version and a migration.

A schema is a type, a dict of schemas for an object with exactly those keys, a list of one schema for a list of such
values, or a tuple of alternatives.
"""

from typing import Any

_NUMBER = (float, int)
_NUMBERS = [_NUMBER]
_MATRIX = [_NUMBERS]
_NONE = type(None)
_CONSTANTS = dict  # The knots, means and levels of a formula's functions, by the function's text

_RESULT = {
    "estimator": str,
    "formula": str,
    "effects": [{"name": str, "term": str, "unit": str, "role": str, "sd": _NUMBER, "sd_of": str, "cause": str}],
    "estimate": _NUMBERS,
    "vcov": _MATRIX,
    "loglik": _NUMBER,
    "n_parameters": int,
    "converged": bool,
    "iterations": int,
    "n_subjects": int,
    "n_events": int,
    "n_samples": int,
    "data_key": str,
    "conventions": dict,
    "time_unit": (str, _NONE),
    "markers": [str],
    "parameters": [{"group": str, "name": str, "estimate": _NUMBER, "std_error": _NUMBER}],
    "tests": [{"name": str, "chisq": _NUMBER, "df": int}],
    "left_out": [{"what": str, "count": _NUMBER, "reason": str}],
    "notes": [str],
    "robust": bool,
    "penalised": bool,
}
_SETTING = {
    "last_time": _NUMBER,
    "time_unit": (str, _NONE),
    "baseline_within": _NUMBER,
    "duplicates": (str, _NONE),
    "censored_causes": [str],
    "outcome_key": str,
    "roles": dict,
    "ranges": dict,
    "cause": (str, _NONE),
}
_JUMPS = {"time": _NUMBERS, "group": [int], "log_jump": _NUMBERS, "relative_variance": _NUMBERS, "mean": _MATRIX}
_COX = {
    "learnt": _CONSTANTS,
    "causes": [str],
    "strata": [str],
    "baseline": _JUMPS,
    "periods": _JUMPS | {"start": _NUMBERS, "slope": _NUMBERS},
    "typical": {"covariates": dict, "markers": dict},
}
_MARKER = {
    "formula": str,
    "centre": _NUMBER,
    "scale": _NUMBER,
    "response_constants": _CONSTANTS,
    "constants": _CONSTANTS,
    "aliased": [int],
    "fixed_transform": _MATRIX,
    "random_transform": _MATRIX,
}
_BASELINE = {
    "kind": str,
    "knots": _NUMBERS,
    "degree": int,
    "edges": (_NUMBERS, _NONE),
    "empty": ([int], _NONE),
    "zero": _NUMBER,
}
_JOINT = {
    "formula": str,
    "markers": [_MARKER],
    "baseline_hazard": str,
    "covariance": str,
    "time_unit": (str, _NONE),
    "start": _NUMBER,
    "entry": (_NUMBER, _NONE),
    "origin": (_NUMBER, _NONE),
    "typical_time": _NUMBER,
    "last_time": _NUMBER,
    "causes": [str],
    "constants": _CONSTANTS,
    "baselines": [[_BASELINE]],
    "waits": _NUMBERS,
    "centres": _NUMBERS,
    "scales": _NUMBERS,
    "layout": {"sizes": [[int]], "entries": [[int]]},
    "theta": _NUMBERS,
    "vcov": _MATRIX,
    "level": int,
}
_MODELS = {"cox": _COX, "joint": _JOINT}


def check_content(content: dict[str, Any]) -> None:
    """Raises a ValueError that names the first part that departs from the schema."""
    model = _MODELS[content["result"]["estimator"]]
    schema = {"result": _RESULT, "refit": (_RESULT, _NONE), "setting": _SETTING, "model": model}
    if (fault := _first_fault(content, schema)) is not None:
        raise ValueError(f"content{fault} does not follow the schema")


def _first_fault(value: Any, schema: Any) -> str | None:
    """The path to it, or None if there is none."""
    if isinstance(schema, tuple):
        return None if any(_first_fault(value, each) is None for each in schema) else ""
    if not isinstance(schema, dict | list):
        return None if isinstance(value, schema) else ""
    if not isinstance(value, type(schema)):
        return ""
    if isinstance(schema, list):
        if schema == _NUMBERS and set(map(type, value)) <= set(_NUMBER):  # A covariance can hold millions.
            return None
        parts = ((place, item, schema[0]) for place, item in enumerate(value))
    elif odd := set(value) ^ set(schema):
        return f".{min(odd)}"
    else:
        parts = ((key, value[key], schema[key]) for key in schema)
    faults = ((key, _first_fault(item, inner)) for key, item, inner in parts)
    return next((f".{key}{fault}" for key, fault in faults if fault is not None), None)
