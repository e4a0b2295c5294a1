"""What a report says, and what it keeps back."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import lagmark as lm
from lagmark.cli import main
from lagmark.report.page import Picture

FORMULA = "value(f0000, lag=1) + age"


@pytest.fixture(scope="module")
def cohort():
    """Named subjects, with faults that put some names among the exclusions and the audit's findings."""
    subjects, assays = lm.datasets.simulate_tables(150, features=2, alpha=0.8)
    subjects.loc[0, "exit"], assays.loc[20, "f0001"] = 0.0, 1e6
    named = [table.assign(id="PERSON-" + table["id"].astype(str)) for table in (subjects, assays[assays["id"] != 1])]
    return lm.Cohort(*named, time_unit="years")


@pytest.fixture
def drawn(monkeypatch):
    """The figures of the reports that a test writes. They are not rendered."""
    figures = []
    monkeypatch.setattr(Picture, "data_url", lambda picture: figures.append(picture.figure))
    return figures


def text_of(reported, tmp_path, **options):
    reported.report(tmp_path / "report.html", **options)
    return html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))


def most_points(figures):
    axes = [axis for figure in figures for axis in figure.axes]
    return max(len(points.get_offsets()) for axis in axes for points in axis.collections)


@pytest.mark.parametrize("estimator", ["cox", "joint"])
def test_a_fit_s_report_has_every_part_and_shows_subjects_only_on_request(cohort, estimator, tmp_path, drawn):
    fit = getattr(lm, estimator)(FORMULA, cohort)
    text = text_of(fit, tmp_path)
    for heading in ("Finding", "Estimates", "Lag profile", "Lag support", "Diagnostics", "Audit", "Methods"):
        assert f">{heading}</h" in text
    assert f"hazard ratio was {fit.coefficients['hazard_ratio'].iloc[0]:.2f} per 1 of f0000" in text
    methods = text.partition('class="paste">')[2]
    assert all(sentence in methods for sentence in (*fit.result.conventions.values(), "assumes", "association"))
    assert "PERSON" not in text
    assert most_points(drawn) < 30
    assert "PERSON-0" in text_of(fit, tmp_path, include_ids=True)
    assert most_points(drawn) > 30


def test_a_scan_s_report_names_nobody(cohort, tmp_path, drawn):
    hits = lm.scan("value(log(feature + 3)) + age", cohort, lags=[0, 1])
    assert set(hits.statuses) != {"ok"}
    assert "PERSON" not in text_of(hits, tmp_path)
    assert "PERSON-0" in text_of(hits, tmp_path, include_ids=True)


def test_a_scan_s_finding_says_what_a_coded_feature_is(tmp_path, drawn):
    subjects, assays = lm.datasets.simulate_tables(150, features=2, alpha=0.8)
    long = assays.melt(["id", "time"], var_name="feature")
    long["Assay"] = long["feature"].map({"f0000": "IL6", "f0001": "TNF"})
    assert "f0000 (IL6)" in text_of(lm.scan("value(feature)", lm.Cohort(subjects, lm.assays.long(long))), tmp_path)


def test_a_lag_that_the_data_reject_is_pointed_out_at_the_top(tmp_path, drawn):
    fits = [lm.joint(f"value(log(bili), lag={lag}) + age", lm.datasets.pbcseq()) for lag in (2, 0.1)]
    rejected, plausible = (text_of(fit, tmp_path).partition("</section>")[0] for fit in fits)
    assert "clearly better than 2 years" in rejected
    assert "clearly better" not in plausible
    doubling = fits[0].coefficients["hazard_ratio"].iloc[0] ** np.log(2)
    assert f"Per doubling of bili it was {doubling:.2f}" in rejected


def test_a_report_needs_no_other_file(cohort, tmp_path):
    text = text_of(lm.cox("f0000", cohort), tmp_path)
    assert {target[:22] for target in re.findall(r'(?:src|href)="([^#][^"]*)"', text)} == {"data:image/png;base64,"}
    assert not re.search(r"https?://|url\(|@import", text)


@pytest.mark.parametrize(
    "make",
    [
        lambda cohort, path: lm.load(lm.joint(FORMULA, cohort).save(path / "model.lagmark")),
        lambda cohort, path: lm.cox("Surv(start, stop, event) ~ f0000", cohort.start_stop(), id="id"),
        lambda cohort, path: lm.cox("strata(sex)", cohort),
        lambda cohort, path: lm.cox("f0000", cohort, max_iter=0),
        lambda cohort, path: lm.cox("value(f0000, lag=1):sex + slope(f0000, lag=2) + C(sex)", cohort),
        lambda cohort, path: lm.joint("weighted(f0000, window=2, df=2)", cohort),
        lambda cohort, path: lm.joint("value(f0000, lag=1, early='zero')", lm.simulate(300, competing_alpha=0.2)),
        lambda cohort, path: lm.landmark_cox(FORMULA, cohort, 2),
        lambda cohort, path: lm.scan("value(sqrt(feature))", cohort),
    ],
    ids=["loaded", "table", "no terms", "not fitted", "interaction", "weighted", "causes", "landmark", "no tests"],
)
def test_every_kind_of_result_has_a_report(cohort, make, tmp_path, drawn):
    text = text_of(make(cohort, tmp_path), tmp_path)
    assert ">Methods</h2>" in text
    assert "PERSON" not in text
    assert not re.search(r"\bnan\b", text)


def test_hostile_names_stay_text_in_a_spreadsheet(hostile, tmp_path):
    samples = pd.DataFrame(hostile.read_features(hostile.features).T, columns=hostile.features)
    samples.assign(id=np.asarray(hostile.ids)[hostile.samples.subject], time=hostile.samples.time).to_csv(
        tmp_path / "a.csv", index=False
    )
    hostile.subjects.to_csv(tmp_path / "s.csv", index=False)
    files = ["--subjects", tmp_path / "s.csv", "--assays", tmp_path / "a.csv", "--out", tmp_path / "hits"]
    assert main(["scan", "value(feature)", "--no-report", *map(str, files)]) == 0
    expected = [f"'{name}" if name.startswith("=") else name for name in hostile.features]
    assert pd.read_csv(tmp_path / "hits" / "scan.csv")["feature"].tolist() == expected
