import json
from pathlib import Path

import pytest

import lagmark as lm
from lagmark.datasets import pbcseq
from lagmark.models.cox.forecast import CoxForecaster

DATA = Path(lm.__file__).parent / "datasets" / "data"


@pytest.fixture(scope="session")
def reference():
    """Values from R, written by reference.R."""
    return json.loads((Path(__file__).parent / "reference.json").read_text())


@pytest.fixture
def tables():
    return lm.read(DATA / "pbcseq_subjects.csv"), lm.read(DATA / "pbcseq_assays.csv")


@pytest.fixture(scope="session")
def pbc():
    return pbcseq()


@pytest.fixture(scope="session")
def two_causes():
    causes = {"death": "death", "transplant": "transplant"}
    files = DATA / "pbcseq_subjects.csv", DATA / "pbcseq_assays.csv"
    return lm.Cohort(*files, event="cause", event_values=causes, time_unit="years")


@pytest.fixture(scope="session", params=["cox", "joint"])
def fit(request, pbc):
    return getattr(lm, request.param)("value(log(bili), lag=1) + trt + scale(age)", pbc)


@pytest.fixture
def unpooled(monkeypatch):
    """Cox fits predict from a jump at every event time, as R's do and as files of format 1 do."""
    monkeypatch.setattr(CoxForecaster, "of", lambda fitted: CoxForecaster.exact(fitted.model))
