"""A checkpoint of every format opens, and resumes under its own model alone.

After raising the format, run this file to add that version's folders. A released format's are never made again.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from storage.fixtures import staggered_pbcseq

import lagmark as lm
from lagmark.scanning import checkpoint
from lagmark.scanning.job import Job

STORED = Path(__file__).parent / "checkpoints"
LINE = "log(feature) ~ time + (time | id)"
CAUSES = {"event": "cause", "event_values": {"death": "death", "transplant": "transplant"}}
SCANS = {
    "cox": (lm.datasets.pbcseq, {}),
    "cox-causes": (lambda: lm.datasets.pbcseq(**CAUSES), {"ties": "breslow"}),
    "joint": (lm.datasets.pbcseq, {}),
    "joint-entry": (staggered_pbcseq, {"features": ["bili"]}),
    "joint-stated": (lm.datasets.pbcseq, {"markers": "log(feature) ~ ns(time, 2) + (1 | id)", "knots": [2, 5]}),
}
FOLDERS = [f"{folder.parent.name}/{folder.name}" for folder in sorted(STORED.glob("format-*/*"))]
NUMBERS = ["estimate", "std_error", "chisq", "n_samples", "n_events"]


def scan(name, **given):
    cohort, options = SCANS[name]
    request = {"features": ["bili", "chol"], "lags": [0, 1], "progress": False} | options | given
    return lm.scan("value(log(feature)) + age", cohort(), name.split("-")[0], **request)


def copied(folder, tmp_path):
    return shutil.copytree(STORED / folder, tmp_path / "checkpoint")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("folder", [folder for folder in FOLDERS if folder != "format-1/joint-entry"])
def test_it_resumes_without_a_fit(folder, tmp_path, monkeypatch):
    name, options = Path(folder).name, {"markers": LINE} if folder == "format-1/joint" else {}
    afresh = scan(name, **options).table
    monkeypatch.delattr(Job, "fit")
    resumed = scan(name, checkpoint=copied(folder, tmp_path), **options).table
    pd.testing.assert_frame_equal(
        resumed[["feature", "lag", *NUMBERS]], afresh[["feature", "lag", *NUMBERS]], rtol=0.02
    )


@pytest.mark.parametrize("options", [{"markers": LINE}, {"markers": ["log(feature)~time+(time|id)"], "robust": False}])
def test_an_unfinished_format_1_scan_is_finished_under_its_straight_lines(options, tmp_path):
    folder = copied("format-1/joint", tmp_path)
    whole, (part,) = lm.load(folder), folder.glob("fits-*")
    stored = json.loads(part.read_text())
    del stored["fits"]["chol"]
    part.write_text(json.dumps(stored))
    before = contents(folder)
    assert lm.load(folder)["feature"].tolist() == ["bili", "bili"]
    hits = scan("joint", checkpoint=folder, **options)
    pd.testing.assert_frame_equal(hits.table[NUMBERS][:2], whole[NUMBERS][:2], check_exact=True)
    pd.testing.assert_frame_equal(hits.table[NUMBERS][2:], scan("joint", **options).table[NUMBERS][2:])
    pd.testing.assert_frame_equal(lm.load(folder), hits.table)
    assert ((hits.table["estimate"] - whole["estimate"]).abs() < 0.03 * whole["std_error"]).all()
    assert "keep their numbers" in " ".join(hits.notes)
    assert before.items() <= contents(folder).items()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("joint", {}, r"markers='log\(feature\) ~ time \+ \(time \| id\)'"),
        ("joint", {"markers": "log(feature) ~ time + (1 | id)"}, "differs in its options"),
        ("joint", {"markers": LINE, "robust": True}, "differs in its options"),
        ("joint-entry", {}, "survival to entry.*No option"),
        ("joint-entry", {"markers": LINE}, "survival to entry.*No option"),
        ("cox", {"ties": "breslow"}, "differs in its options"),
    ],
)
def test_a_format_1_scan_under_another_model_is_refused_untouched(name, options, message, tmp_path):
    folder = copied(f"format-1/{name}", tmp_path)
    before = contents(folder)
    with pytest.raises(lm.LagmarkError, match=message):
        scan(name, checkpoint=folder, **options)
    assert contents(folder) == before


@pytest.mark.parametrize("folder", FOLDERS)
def test_load_gives_the_stored_rows(folder):
    table, (part,) = lm.load(STORED / folder), (STORED / folder).glob("fits-*")
    stored = json.loads(part.read_text())["fits"]
    for name, rows in stored.items():
        assert table.loc[table["feature"] == name, "estimate"].tolist() == [row[2] for row in rows]
    assert sorted(set(table["lag"])) == [0, 1]
    assert table.attrs["formula"] == "value(log(feature)) + age"


@pytest.mark.parametrize("name", ["cox-causes", "joint"])
def test_load_gives_the_table_of_a_finished_scan(name, tmp_path):
    hits = scan(name, checkpoint=tmp_path)
    pd.testing.assert_frame_equal(lm.load(tmp_path), hits.table)
    for part in tmp_path.glob("fits-*"):
        part.unlink()
    assert lm.load(tmp_path).empty


def test_a_changed_default_does_not_resume(tmp_path):
    scan("joint", checkpoint=tmp_path)
    manifest = json.loads((tmp_path / "scan.json").read_text())
    manifest["markers"] = ["log(feature) ~ time + (1 | id)"]
    (tmp_path / "scan.json").write_text(json.dumps(manifest))
    with pytest.raises(lm.LagmarkError, match="differs in its markers"):
        scan("joint", checkpoint=tmp_path)


def test_load_names_a_folder_that_is_no_checkpoint(tmp_path):
    with pytest.raises(lm.LagmarkError, match="not a scan's checkpoint"):
        lm.load(tmp_path)


if __name__ == "__main__":
    for name in SCANS:
        scan(name, checkpoint=STORED / f"format-{checkpoint.FORMAT}" / name, n_jobs=1)
