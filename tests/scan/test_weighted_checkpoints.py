"""Release 0.1 wrote these checkpoints. It gave naive errors for whole weights, and robust ones for others."""

import shutil
from pathlib import Path

import pytest
from storage.fixtures import pbcseq_tables

import lagmark as lm
from lagmark.scanning.job import Job

STORED = Path(__file__).parent / "checkpoints" / "weighted-format-1"


@pytest.mark.parametrize(
    ("weights", "refused", "resuming"), [("whole", None, False), ("whole", True, False), ("half", False, True)]
)
def test_it_resumes_only_with_the_errors_that_it_had(weights, refused, resuming, tmp_path, monkeypatch):
    subjects, assays = pbcseq_tables()
    cohort = lm.Cohort(subjects.assign(whole=1 + subjects["id"] % 3, half=0.5 + subjects["id"] % 3), assays)
    folder = shutil.copytree(STORED / weights, tmp_path / "checkpoint")

    def scan(**options):
        return lm.scan("value(log(feature)) + age", cohort, weights=weights, **options).table["std_error"].item()

    before, afresh = {path: path.read_bytes() for path in folder.iterdir()}, scan(robust=resuming)
    with pytest.raises(lm.LagmarkError, match=f"give robust={resuming}"):
        scan(checkpoint=folder, robust=refused)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    monkeypatch.delattr(Job, "fit")
    assert scan(checkpoint=folder, robust=resuming) == pytest.approx(afresh)
