"""docs/api.md lists every public name with its arguments, and nothing that is not there."""

import inspect
import re
from pathlib import Path

import pytest

import lagmark as lm

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
INTERNAL_TO_FITS = {"fitted", "model"}


def listed(*headings):
    """Each name in the first column of these sections' tables, with its arguments if it has any."""
    cells = " ".join(row.split("|")[1] for each in headings for row in SECTIONS[each].splitlines() if row[:2] == "| ")
    entries = re.findall(r"`([\w.]+)(\(.*?\))?`", cells)
    return {name: re.findall(r"\w+", arguments) if arguments else None for name, arguments in entries}


def arguments(member):
    is_called = inspect.isroutine(member) or member is lm.Cohort
    return list(inspect.signature(member).parameters) if is_called else None


def members(thing):
    return {name: arguments(getattr(thing, name)) for name in dir(thing) if not name.startswith("_")}


@pytest.fixture(scope="module")
def cohort():
    return lm.simulate(150, features=2, alpha=0.8)


def test_functions():
    names = {f"lm.{name}": getattr(lm, name) for name in lm.__all__}
    for prefix in [name for name, found in names.items() if inspect.ismodule(found)]:
        module = names.pop(prefix)
        names |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    assert listed("Functions") == {name: arguments(found) for name, found in names.items()}


def test_the_cohort_s_listed_members_exist(cohort):
    """Its other members serve the estimators."""
    assert listed("Cohort").items() <= members(cohort).items()


@pytest.mark.parametrize(("heading", "estimator"), [("Cox fit", lm.cox), ("Joint fit", lm.joint)])
def test_fits(cohort, heading, estimator):
    found = members(estimator("value(f0000)", cohort))
    public = {name: found[name] for name in found.keys() - INTERNAL_TO_FITS}
    assert listed("Every fit", "A fit with its data", heading) == public


RESULTS = {
    "Lag profile": lambda cohort: lm.cox("value(f0000)", cohort).lag_profile([0, 1, 2]),
    "Lag support": lambda cohort: lm.cox("value(f0000, lag=1)", cohort).lag_support(),
    "Accuracy": lambda cohort: lm.cox("f0000", cohort).accuracy(landmark=1, within=3),
    "Scan": lambda cohort: lm.scan("value(feature)", cohort),
    "Penalised fit": lambda cohort: lm.penalized_cox("value(feature)", cohort, n_penalties=3, folds=2),
    "Audit": lambda cohort: cohort.audit(),
    "Truth": lambda cohort: cohort.truth,
}


@pytest.mark.parametrize("heading", RESULTS)
def test_results(cohort, heading):
    assert listed(heading) == members(RESULTS[heading](cohort))
