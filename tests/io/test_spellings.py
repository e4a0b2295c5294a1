"""One thing written in two ways gives the clean result, or a message that shows both."""

import unicodedata

import pandas as pd
import pytest

import lagmark as lm


@pytest.fixture
def study():
    subjects, assays = lm.datasets.simulate_tables(120, features=2, alpha=0.8)
    return subjects.assign(sex=subjects["sex"].map({0: "female", 1: "mâle"})), assays


def estimates(formula, subjects, assays, estimator=lm.cox):
    return estimator(formula, lm.Cohort(subjects, assays)).coefficients["estimate"]


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
@pytest.mark.parametrize("formula", ["value(f0000) + age + sex", "value(feature) + value(f0001) + age"])
def test_the_case_of_headers_does_not_matter(study, estimator, formula):
    shouted = (table.rename(columns=str.upper) for table in study)
    expected = estimates(formula, *study, estimator).tolist()
    assert estimates(formula, *shouted, estimator).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_a_model_predicts_from_headers_in_another_case(study, estimator):
    fit = estimator("value(f0000) + scale(age) + sex", lm.Cohort(*study))
    shouted = lm.Cohort(*(table.rename(columns=str.upper) for table in study))
    pd.testing.assert_frame_equal(fit.predict(shouted, 1, 2), fit.predict(lm.Cohort(*study), 1, 2))


@pytest.mark.parametrize("variant", ["Female", "female.", "female "])
def test_a_category_spelt_in_two_ways_is_refused_until_declared(study, variant):
    subjects, assays = study
    subjects.loc[::3, "sex"] = variant
    assert len(estimates("age", subjects, assays)) == 1
    with pytest.raises(lm.LagmarkError, match="Spell each category in one way"):
        estimates("sex", subjects, assays)
    assert len(estimates("sex", subjects.astype({"sex": "category"}), assays)) == 2


def test_an_accent_written_as_a_separate_mark_is_the_same_letter(study, tmp_path):
    subjects, assays = study
    decomposed = subjects["sex"].map(lambda text: unicodedata.normalize("NFD", text))
    subjects.assign(sex=decomposed.where(subjects.index % 2 == 0, subjects["sex"])).to_csv(tmp_path / "s.csv")
    pd.testing.assert_series_equal(estimates("sex", tmp_path / "s.csv", assays), estimates("sex", *study))


def test_features_that_differ_in_case_must_meet_in_a_sample(study):
    subjects, assays = study
    long = assays.rename(columns={"f0000": "Dl", "f0001": "dl"}).melt(["id", "time"], var_name="feature")
    assert lm.Cohort(subjects, lm.assays.long(long)).features == ["Dl", "dl"]
    long.loc[0, "feature"] = "DL"
    with pytest.raises(lm.LagmarkError, match="'DL' and 'Dl' look like one"):
        lm.Cohort(subjects, lm.assays.long(long))


def test_utf_8_is_not_taken_for_windows_letters(study, tmp_path):
    assays = study[1].round(3)
    (tmp_path / "a.csv").write_text(assays.to_csv(index=False).replace("-", "−"), encoding="utf-8")
    pd.testing.assert_frame_equal(lm.read(tmp_path / "a.csv"), assays)


@pytest.mark.parametrize("style", ["({})", "{}-"])
def test_an_accountant_s_negative_numbers_are_not_categories(study, style):
    subjects, assays = study
    written = [style.format(-value) if value < 0 else str(value) for value in (assays["f0000"] - 2).round(2)]
    with pytest.raises(lm.LagmarkError, match="minus sign in front"):
        lm.Cohort(subjects, assays.assign(f0000=written))


def test_the_only_sheet_with_the_ids_needs_no_naming(study, tmp_path):
    subjects, assays = study
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        pd.DataFrame({"column": list(subjects), "meaning": "text"}).to_excel(book, sheet_name="Key", index=False)
        subjects.rename(columns={"id": "Subject Id"}).to_excel(book, sheet_name="People", index=False)
    cohort = lm.Cohort(tmp_path / "s.xlsx", assays.rename(columns={"id": "subject_id"}), id="SubjectID")
    assert cohort.n_subjects == len(subjects)
