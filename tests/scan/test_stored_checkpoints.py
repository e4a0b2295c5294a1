"""A checkpoint of every format resumes whole. A released format's folder is never made again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import lagmark as lm
from lagmark.scanning.job import Job

STORED = Path(__file__).parent / "checkpoints"


def scan(model, **options):
    return lm.scan(
        "value(log(feature)) + age", lm.datasets.pbcseq(), model, features=["bili", "chol"], lags=[0, 1], **options
    )


@pytest.mark.parametrize(
    "folder", sorted(STORED.glob("format-*/*")), ids=lambda folder: f"{folder.parent.name}-{folder.name}"
)
def test_it_resumes_without_a_fit(folder, tmp_path, monkeypatch):
    afresh = scan(folder.name).table
    shutil.copytree(folder, tmp_path / "checkpoint")
    monkeypatch.delattr(Job, "fit")
    pd.testing.assert_frame_equal(scan(folder.name, checkpoint=tmp_path / "checkpoint").table, afresh, rtol=0.02)


if __name__ == "__main__":
    for model in ("cox", "joint"):
        scan(model, checkpoint=STORED / "format-1" / model)
