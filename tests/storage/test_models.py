"""A saved model predicts as it did, holds nobody, and is refused if it is not whole."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from storage.fixtures import HERE, MODELS, risks

import lagmark as lm
from lagmark.storage import files


@pytest.fixture(scope="module")
def fits():
    return {name: make() for name, make in MODELS.items()}


@pytest.fixture
def saved(fits, tmp_path):
    return fits["joint"].save(tmp_path / "model.lagmark")


@pytest.mark.parametrize("version", range(1, files.FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", MODELS)
def test_a_file_of_each_format_predicts_as_when_it_was_written(name, version):
    path = HERE / f"format-{version}" / f"{name}.lagmark"
    np.testing.assert_allclose(risks(lm.load(path), name), pd.read_csv(path.with_suffix(".csv")), rtol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_an_old_file_saved_again_is_in_the_current_format_and_predicts_alike(name, tmp_path):
    old = lm.load(HERE / "format-1" / f"{name}.lagmark")
    path = old.save(tmp_path / "again")
    assert json.loads(path.read_text())["format"] == files.FORMAT_VERSION
    np.testing.assert_array_equal(risks(lm.load(path), name), risks(old, name))


def test_a_new_process_predicts_identically(fits, tmp_path):
    paths = [fit.save(tmp_path / name) for name, fit in fits.items()]
    code = (
        "import pathlib, sys, numpy, lagmark; from storage.fixtures import risks\n"
        "for path in sys.argv[1:]: numpy.save(path, risks(lagmark.load(path), pathlib.Path(path).name))"
    )
    subprocess.run([sys.executable, "-c", code, *paths], check=True, cwd=HERE.parent)
    for name, fit in fits.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), risks(fit, name))


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
@pytest.mark.parametrize(
    "term",
    [
        "slope(f0000, lag=1, early='zero')",
        "area(f0000, window=2)",
        "average(f0000)",
        "weighted(f0000, window=2, df=2)",
        "value(f0000) + value(f0000):log(time + 1) + observed(f0001)",
        "value(feature):C(sex) + offset(bmi / 100)",
    ],
)
def test_every_kind_of_term_survives_the_file(estimator, term, tmp_path):
    cohort = lm.simulate(250, features=2, alpha=0.6)
    fit = estimator(term, cohort)
    loaded = lm.load(lm.load(fit.save(tmp_path / "first")).save(tmp_path / "second"))
    assert loaded.summary() == fit.summary(include_ids=False)
    for method in ("predict", "forecast"):
        found, expected = (getattr(model, method)(cohort, 2, [1, 3]) for model in (loaded, fit))
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_the_file_holds_no_id_and_no_subject_s_values(estimator, tmp_path):
    subjects, assays = lm.datasets.simulate_tables(300, event_rate=0.9)
    subjects["age"] += np.random.default_rng(1).random(300)
    subjects.loc[0, "age"], subjects.loc[subjects["exit"].idxmax(), "event"] = np.nan, 1
    named = [table.assign(id="PERSON-" + table["id"].astype(str)) for table in (subjects, assays)]
    fit = estimator("value(f0000) + age", lm.Cohort(*named))
    assert "PERSON" in fit.summary()
    text = fit.save(tmp_path / "model").read_text()
    assert "PERSON" not in text
    numbers = np.array([leaf for leaf in leaves(json.loads(text)) if isinstance(leaf, float)])
    assert not np.isclose(numbers[:, None], subjects["age"].to_numpy(), rtol=1e-12, atol=0).any()


def test_a_loaded_model_says_what_needs_the_data(saved):
    loaded = lm.load(saved)
    assert loaded.accuracy(lm.datasets.pbcseq(), 2, 3).validation == "in-sample"
    with pytest.raises(lm.LagmarkError, match="residuals needs the data"):
        loaded.residuals()
    with pytest.raises(lm.LagmarkError, match="Cross-validation needs the data"):
        loaded.accuracy(lm.datasets.pbcseq(), 2, 3, folds=2)


def test_a_failed_save_leaves_the_old_file(fits, saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(lm.LagmarkError, match="No space left"):
        fits["cox"].save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


def test_a_file_cut_anywhere_is_called_truncated(saved):
    whole = saved.read_bytes()
    for length in (0, 5, 30, 300, len(whole) // 2, len(whole) - 2):
        saved.write_bytes(whole[:length])
        with pytest.raises(lm.LagmarkError, match="truncated"):
            lm.load(saved)


@pytest.mark.parametrize("content", [b"id,exit\n1,2\n", b"\x80\x04K\x01.", b'{"kind": "other"}', b'["lagmark model"]'])
def test_a_foreign_file_is_named_as_such(content, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(lm.LagmarkError, match="not a lagmark model"):
        lm.load(tmp_path / "other")


def test_absent_newer_edited_and_oversized_files(saved, monkeypatch):
    text = saved.read_text()
    with pytest.raises(lm.LagmarkError, match="Cannot read"):
        lm.load(saved.with_name("absent"))
    for old, new, message in (
        (f'"format":{files.FORMAT_VERSION}', '"format":99', "newer lagmark.*format 99"),
        ('"n_events":140', '"n_events":141', "checksum"),
        ('"content":', '"content":' + "[" * 100_000, "damaged"),
    ):
        saved.write_text(text.replace(old, new))
        with pytest.raises(lm.LagmarkError, match=message):
            lm.load(saved)
    saved.write_text(text)
    loaded = lm.load(saved)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(lm.LagmarkError, match="at most 1,000"):
        lm.load(saved)
    with pytest.raises(lm.LagmarkError, match="the limit is 1,000"):
        loaded.save(saved)


def test_new_line_endings_and_indentation_do_no_harm(fits, saved):
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=2), encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(risks(lm.load(saved), "joint"), risks(fits["joint"], "joint"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda model: model.pop("theta"),
        lambda model: model["theta"].pop(),
        lambda model: model["markers"][0].pop("formula"),
        lambda model: model["markers"][0].update(centre="1"),
        lambda model: model.update(unknown=1),
        lambda model: model.update(level=99),
        lambda model: model["layout"]["entries"][0].__setitem__(0, 10**6),
    ],
)
def test_a_malformed_model_with_a_right_checksum_is_refused(saved, spoil):
    content = files.read_content(saved)
    spoil(content["model"])
    with pytest.raises(lm.LagmarkError, match="malformed"):
        lm.load(files.write_content(content, saved))
