"""The columns that say which cause and stratum a table's row belongs to."""

from typing import Any

import numpy as np

from lagmark.arrays import Ints
from lagmark.models.cox.fit import FittedCox


def group_columns(causes: tuple[str, ...], strata: tuple[str, ...] | list[str], group: Ints) -> dict[str, Any]:
    """`cause` and `stratum`, where the model has them."""
    cause, stratum = np.divmod(group, len(strata))
    columns = {"cause": np.array(causes, dtype=object)[cause]} if len(causes) > 1 else {}
    return columns | ({"stratum": np.array(strata, dtype=object)[stratum]} if strata[0] else {})


def groups_of(fitted: FittedCox, group: Ints) -> dict[str, Any]:
    return group_columns(fitted.source.causes, fitted.design.strata, group)


def effect_names(fitted: FittedCox) -> list[str]:
    return [effect.name for effect in fitted.result.effects]
