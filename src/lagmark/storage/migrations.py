"""The content of an older model file, brought up to the current schema. These functions read no default."""

import re
from collections.abc import Callable
from typing import Any

from lagmark.formula.parser import with_backticks

Content = dict[str, Any]

_NEW_KEYWORD = "since_entry"
_TRANSFORMS = ("fixed_transform", "random_transform")


def migrated(content: Content, version: int) -> Content:
    for migrate in _MIGRATIONS[version - 1 :]:
        content = migrate(content)
    return content


def _from_format_1(content: Content) -> Content:
    result, model = _result_from_format_1(content["result"]), content["model"]
    if result["estimator"] == "joint":
        model = _joint_from_format_1(model, result["markers"])
    else:
        model = model | {"learnt": _quoted_keys(model["learnt"]), "typical": {"covariates": {}, "markers": {}}}
        model["periods"] = {key: [] for key in (*model["baseline"], "start", "slope")}
    setting = content["setting"] | {"ranges": {}, "cause": None}
    return {"result": result, "refit": None, "setting": setting, "model": model}


def _result_from_format_1(result: Content) -> Content:
    """A column named like the keyword that format 2 added now stands in backticks."""
    effects = [each | {key: _quoted_name(each[key]) for key in ("name", "term")} for each in result["effects"]]
    return result | {
        "formula": _quoted(result["formula"]),
        "markers": list(map(_quoted, result["markers"])),
        "effects": effects,
        "parameters": [each | {"name": _quoted_name(each["name"])} for each in result["parameters"]],
    }


def _joint_from_format_1(model: Content, formulas: list[str]) -> Content:
    """Format 1 described everyone from one origin, whenever they entered: a model with that common entry."""
    study, design = model["study_constants"], model["design_constants"]
    markers = [
        {
            "formula": formula,
            "centre": centre,
            "scale": scale,
            "response_constants": _quoted_keys(learnt["response"]),
            "constants": _quoted_keys({key: each for key, each in learnt["model"].items() if key not in _TRANSFORMS}),
            "aliased": [],
            **{key: learnt["model"][key] for key in _TRANSFORMS},
        }
        for formula, (centre, scale), learnt in zip(formulas, model["standards"], study["markers"], strict=True)
    ]
    return {
        "formula": _quoted(model["formula"]),
        "markers": markers,
        **{key: model["options"][key] for key in ("baseline_hazard", "covariance")},
        **dict.fromkeys(("start", "entry", "origin"), study["origin"]),
        "typical_time": study["last event"],
        "causes": study["causes"],
        "constants": _quoted_keys(study["terms"]),
        "waits": [0.0] * len(study["causes"]),
        **{key: design[key] for key in ("baselines", "centres", "scales")},
        **{key: model[key] for key in ("time_unit", "last_time", "layout", "theta", "vcov", "level")},
    }


def _quoted(formula: str) -> str:
    return with_backticks(formula, _NEW_KEYWORD)


def _quoted_keys(constants: Content) -> Content:
    return {_quoted(key): value for key, value in constants.items()}


def _quoted_name(name: str) -> str:
    """In a coefficient's name, a bare column goes without backticks."""
    bare = rf" ?{_NEW_KEYWORD}(\[.*\])?"
    return ":".join(factor if re.fullmatch(bare, factor) else _quoted(factor) for factor in name.split(":"))


_MIGRATIONS: tuple[Callable[[Content], Content], ...] = (_from_format_1,)
