"""When standard errors are robust."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm
from lagmark.cli import main

FITS = {
    "cox": lambda cohort, **options: lm.cox("f0000 + age", cohort, **options).coefficients,
    "landmark": lambda cohort, **options: lm.landmark_cox("f0000 + age", cohort, 1, **options).coefficients,
    "scan": lambda cohort, **options: lm.scan("feature + age", cohort, features=["f0000"], **options).table,
}


@pytest.fixture(scope="module")
def tables():
    subjects, assays = lm.datasets.simulate_tables(300, seed=4)
    return subjects.assign(w=np.where(subjects["event"], 1, 3), same=10), assays


def error(table):
    return table["std_error"].iloc[0]


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_whole_weights_are_sampling_weights(fit, tables):
    cohort = lm.Cohort(*tables)
    assert error(fit(cohort, weights="w")) == pytest.approx(error(fit(cohort, weights="w", cluster="id")))
    assert error(fit(cohort, weights="w")) != pytest.approx(error(fit(cohort, weights="w", robust=False)))
    assert error(fit(cohort, weights="same")) == pytest.approx(error(fit(cohort, cluster="id")))
    assert error(fit(cohort, robust=True)) == pytest.approx(error(fit(cohort, cluster="id")))


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_without_robust_errors_a_weight_counts_people(fit, tables):
    subjects, assays = tables
    people = subjects.loc[subjects.index.repeat(subjects["w"])].rename(columns={"id": "original"})
    people["id"] = np.arange(len(people))
    copies = people[["id", "original"]].merge(assays.rename(columns={"id": "original"})).drop(columns="original")
    counted = fit(lm.Cohort(*tables), weights="w", robust=False)
    assert error(counted) == pytest.approx(error(fit(lm.Cohort(people, copies))))


def test_a_weighted_scan_holds_its_level():
    subjects, assays = lm.datasets.simulate_tables(3_000, features=150, alpha=0.0, event_rate=0.1, seed=2)
    sampled = subjects[(subjects["event"] == 1) | (subjects["id"] % 10 == 0)]
    cohort = lm.Cohort(sampled.assign(w=np.where(sampled["event"], 1, 10)), assays[assays["id"].isin(sampled["id"])])
    robust, naive = (lm.scan("feature", cohort, weights="w", robust=each).table["p_value"] for each in (None, False))
    assert (robust < 0.05).mean() < 0.09 < (naive < 0.05).mean()


def test_the_scale_of_sampling_weights_does_not_narrow_a_risk_s_limits(tables):
    cohort = lm.Cohort(*tables)
    found = [lm.cox("f0000", cohort, robust=True, weights=each).predict(cohort, 1, 3) for each in (None, "same")]
    pd.testing.assert_frame_equal(*found)


@pytest.mark.parametrize("options", [{"robust": False, "cluster": "id"}, {"robust": "no"}])
def test_a_contradiction_is_refused(tables, options):
    with pytest.raises(lm.LagmarkError, match="robust="):
        lm.cox("age", lm.Cohort(*tables), **options)


@pytest.mark.parametrize(("flag", "robust"), [([], None), (["--no-robust"], False)])
@pytest.mark.parametrize(
    "command", [["cox", "f0000 + age"], ["landmark", "f0000 + age", "--landmark", "1"], ["scan", "feature + age"]]
)
def test_the_command_line_has_the_option(command, flag, robust, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table, name in zip(tables, "sa", strict=True):
        table.to_csv(f"{name}.csv", index=False)
    files = ["--subjects", "s.csv", "--assays", "a.csv", "--out", "out", "--no-report"]
    assert main([*command, "--weights", "w", *flag, *files]) == 0
    written = pd.read_csv("out/scan.csv" if command[0] == "scan" else "out/coefficients.csv")
    assert error(written) == pytest.approx(error(FITS[command[0]](lm.Cohort(*tables), weights="w", robust=robust)))
