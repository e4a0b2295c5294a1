"""Whether a scan can go on from a checkpoint in format 1.

That format holds a hash of the options as they were typed, and leaves the rest to the defaults of its day: a straight
line for each marker, and under delayed entry a likelihood that divided by survival to entry.
"""

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lagmark.cohort import Cohort
from lagmark.cohort.fingerprints import content_hash
from lagmark.cohort.visits import subject_origins
from lagmark.formula.parser import parse, with_backticks
from lagmark.formula.syntax import Call, render
from lagmark.io.names import as_list
from lagmark.scanning.checkpoint import Manifest, OtherScanError

# The options that were left out of the hash at these values. A joint scan's were left out when None.
_COX_DEFAULTS = {"ties": "efron", "invariant": True, "max_iter": 100}


def check_format_1(
    identity: Manifest, given: Mapping[str, Any], cohort: Cohort, folder: Path, manifest: Manifest
) -> None:
    """`given` are this scan's options as typed."""
    stored = manifest | {"formula": with_backticks(str(manifest.get("formula")), "since_entry")}
    wanted = {key: identity[key] for key in ("model", "formula", "data", "features")} | {"lags": repr(identity["lags"])}
    differences = [what for what, value in wanted.items() if stored.get(what) != value]
    if stored.get("options") not in list(map(_hashed, _spellings(identity["model"], given))):
        differences.append("options")
    if differences:
        raise OtherScanError.differing_in(folder, differences)
    (_check_joint if identity["model"] == "joint" else _check_cox)(identity, cohort, folder)


def _check_cox(identity: Manifest, cohort: Cohort, folder: Path) -> None:
    """Errors were robust only with clusters, or with weights that are not whole numbers."""
    weights, cluster, robust = (identity["options"][name] for name in ("weights", "cluster", "robust"))
    was_robust = cluster is not None or (weights is not None and bool((cohort.subject_column(weights) % 1).any()))
    if robust != was_robust:
        errors = "robust" if was_robust else "naive"
        raise OtherScanError(folder, f"was fitted with {errors} errors. To resume it, give robust={was_robust}.")


def _check_joint(identity: Manifest, cohort: Cohort, folder: Path) -> None:
    origin, stated = identity["options"]["origin"], identity["options"]["markers"]
    if cohort.entry.max() > (subject_origins(cohort).min() if origin is None else origin) + cohort.tolerance:
        raise OtherScanError(
            folder,
            "was fitted under delayed entry by a likelihood that divides by survival to entry. That can feign "
            "associations, and lagmark no longer has it. No option resumes this scan.",
        )
    if unstated := [line for line in map(_as_line, identity["markers"]) if line not in list(map(_as_line, stated))]:
        markers = [*stated, *unstated]
        raise OtherScanError(
            folder,
            "was fitted with a straight line for each marker, which is no longer the default because it can feign "
            f"associations. To resume it, give markers={markers[0] if len(markers) == 1 else markers!r}.",
        )


def _as_line(marker: str) -> str:
    node = parse(marker)
    assert isinstance(node, Call)
    return f"{render(node.arguments[0])} ~ time + (time | id)"


def _spellings(model: str, given: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The ways in which the same model could have been asked for."""
    defaults = _COX_DEFAULTS if model == "cox" else {}
    typed = {
        name: value for name, value in given.items() if _hashed({name: value}) != _hashed({name: defaults.get(name)})
    }
    markers, robust = as_list(typed.pop("markers", None)), typed.pop("robust", None)
    curved = [text for text in markers if render(parse(text)) != _as_line(text)]
    listings = [markers, curved, *(each[0] for each in (markers, curved) if len(each) == 1), *[None] * (not curved)]
    for choice in itertools.product(listings, [robust] if robust and model == "joint" else [None, False]):
        yield typed | {
            name: value for name, value in zip(("markers", "robust"), choice, strict=True) if value is not None
        }


def _hashed(options: Mapping[str, Any]) -> str:
    return content_hash([json.dumps(options, sort_keys=True, default=lambda array: np.asarray(array).tolist())])
