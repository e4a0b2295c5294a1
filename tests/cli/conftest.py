import json
import shlex
from dataclasses import dataclass

import pandas as pd
import pytest

import lagmark as lm
from lagmark.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """A folder to work in, with s.csv and a.csv, and the tables that they hold."""
    monkeypatch.chdir(tmp_path)
    subjects, assays = lm.datasets.simulate_tables(200, features=3, alpha=0.8, seed=3)
    subjects.to_csv("s.csv", index=False)
    assays.to_csv("a.csv", index=False)
    return subjects, assays


@pytest.fixture
def cohort(study):
    return lm.Cohort(*study)


@pytest.fixture
def cli(capsys):
    """Run a command line, in which DATA stands for the study's two files, and check its exit code."""

    def run(line, code=0):
        arguments = shlex.split(line.replace("DATA", "--subjects s.csv --assays a.csv"))
        outcome = Outcome(main(arguments), *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run


@pytest.fixture
def same():
    """Assert that a CSV file holds a frame's numbers."""

    def check(path, frame):
        numbers = frame.select_dtypes("number").astype(float).reset_index(drop=True)
        assert not numbers.empty
        written = pd.read_csv(path)[list(numbers)]
        pd.testing.assert_frame_equal(written, numbers, check_dtype=False, check_names=False, rtol=1e-9)

    return check
