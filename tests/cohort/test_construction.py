import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lagmark as lm
from lagmark.cohort import duration, merge_ties, time_tolerance
from lagmark.io import write_table


def tables(**changes):
    subjects = pd.DataFrame({"id": [2, 10, 1], "exit": [8.0, 7, 5], "event": [1, 0, 1], "age": [50, 60, 70]})
    assays = pd.DataFrame({"id": [10, 2, 1, 2, 10], "time": [4.0, 5, 0, 0, 0], "z": [1.0, 3, 7, 2, 0]})
    return subjects.assign(**changes), assays


def counts(cohort):
    return {(left.what, left.reason): (left.count, left.ids) for left in cohort.left_out}


def assert_is_the_example(cohort):
    assert cohort.ids.tolist() == [1, 2, 10]
    assert (cohort.exit.tolist(), cohort.cause.tolist()) == ([5, 8, 7], [1, 1, 0])
    assert cohort.subject_column("age").tolist() == [70, 50, 60]
    assert (cohort.samples.subject.tolist(), cohort.samples.time.tolist()) == ([0, 1, 1, 2, 2], [0, 0, 5, 0, 4])
    assert cohort.features == ["z"]
    assert cohort.read_features(["z"]).tolist() == [[7, 2, 3, 0, 1]]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.sample(frac=1, random_state=3).iloc[:, ::-1],
        lambda frame: frame.set_index("id"),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"id": float}),
        lambda frame: frame.astype({"id": "category"}),
        lambda frame: frame.astype(object),
        lambda frame: frame.rename(columns={"id": " ID", "exit": "Exit", "time": "TIME", "age": "Age"}),
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
    ],
)
def test_every_kind_of_table_gives_the_same_cohort(convert):
    assert_is_the_example(lm.Cohort(*map(convert, tables())))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet"])
def test_paths(tmp_path, suffix):
    paths = [tmp_path / f"{name}.{suffix}" for name in ("subjects", "assays")]
    for table, path in zip(tables(), paths, strict=True):
        write_table(table, path)
    assert_is_the_example(lm.Cohort(*paths))


def test_text_ids_meet_integer_ids_that_are_spelt_alike():
    subjects, assays = tables(id=["2", "10", "1"])
    cohort = lm.Cohort(subjects, assays)
    assert cohort.ids.tolist() == ["1", "10", "2"]
    assert cohort.assay_column("z").tolist() == [7, 0, 1, 2, 3]


@pytest.mark.parametrize("ids", [["002", "010", "001"], ["02", "10", "01"]])
def test_ids_spelt_two_ways_are_refused_with_both_spellings(ids):
    with pytest.raises(lm.LagmarkError, match=r"'2'.*'0+2'"):
        lm.Cohort(*tables(id=ids))


def test_unknown_subjects_late_samples_and_zero_follow_up_are_counted():
    subjects, assays = tables(exit=[5, 0, 5], event=[1, 1, 1])
    assays = pd.concat([assays, pd.DataFrame({"id": [99, 1, 1, 1], "time": [0, 12, -2, None], "z": [1, 1, 1, None]})])
    cohort = lm.Cohort(subjects, assays)
    assert counts(cohort) == {
        ("subjects", "no follow-up (exit equals entry)"): (1, ("10",)),
        ("events", "no follow-up (exit equals entry)"): (1, ("10",)),
        ("samples", "subject not in the subject table"): (1, ("99",)),
        ("samples", "subject has no follow-up"): (2, ("10",)),
        ("samples", "no time and no result"): (1, ("1",)),
        ("samples", "sampled after exit"): (1, ("1",)),
    }
    assert cohort.samples.time.tolist() == [-2, 0, 0, 5]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"exit": [8, -1, 5]}, {}, "'exit' is negative for id 10"),
        ({"exit": [8, None, 5]}, {}, "'exit' is missing or infinite for id 10"),
        ({"entry": [9, 0, 0]}, {"entry": "entry"}, "'exit' is before 'entry' for id 2"),
        ({"id": [2, 2, 1]}, {}, "'id' is repeated in the subject table: 2"),
        ({"id": [2, None, 1]}, {}, "'id' is missing in row 2"),
        ({"event": [1, None, 0]}, {}, "missing for id 10"),
        ({"event": [1, 2, 1]}, {}, "holds 1, 2.*event_values="),
        ({"event": ["dead", "", "NA"]}, {"event_values": "dead"}, "missing for id 10, 1"),
        ({"event": [0, 1, 2]}, {}, "holds 0, 1, 2.*event_values="),
        ({"event": ["dead", "alive", "dead"]}, {}, "holds alive, dead.*event_values="),
        ({"CNSR": [0, 1, 0]}, {"event": "CNSR"}, "event_values=0"),
        ({"censored": [False, True, False]}, {"event": "censored"}, "event_values="),
        ({"event": ["death", "mi", "none"]}, {"event_values": ["deth", "mi"]}, "names deth"),
        ({}, {"event_values": {"a": 1, "b": [1]}}, "under two causes"),
        ({}, {"exit": "exits"}, "Did you mean 'exit'"),
        ({}, {"duplicates": "meen"}, "Did you mean 'mean'"),
        ({}, {"features": ["zz"]}, "Did you mean 'z'"),
        ({}, {"baseline_within": "30d"}, "time_unit="),
        ({}, {"baseline_within": -1}, "negative"),
        ({}, {"time_unit": "yeers"}, "Did you mean 'years'"),
    ],
)
def test_faults_are_named(changes, options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        lm.Cohort(*tables(**changes), **options)


@pytest.mark.parametrize(
    ("column", "values", "cause", "causes"),
    [
        ([True, False, True], None, [1, 1, 0], ("event",)),
        ([2, 1, 2], "2", [1, 1, 0], ("event",)),
        ([0.0, 1.0, 0.0], 0, [1, 1, 0], ("event",)),
        (["MI ", "none", "death."], ["mi", "Death"], [1, 1, 0], ("event",)),
        ([1, 0, 3], {"mi": [1], "death": [2, 3]}, [2, 1, 0], ("mi", "death")),
    ],
)
def test_event_codings(column, values, cause, causes):
    cohort = lm.Cohort(*tables(event=column), event_values=values)
    assert (cohort.cause.tolist(), cohort.causes) == (cause, causes)


def test_a_result_needs_its_time_and_cannot_be_known_before_it():
    subjects, assays = tables()
    with pytest.raises(lm.LagmarkError, match=r"'time' is missing or infinite in row 2 \(id 2\)"):
        lm.Cohort(subjects, assays.assign(time=[4, None, 0, 0, 0]))
    with pytest.raises(lm.LagmarkError, match=r"'known' is before 'time' in row 1 \(id 10\)"):
        lm.Cohort(subjects, assays.assign(known=[1, 6, 1, 1, 1]), available="known")
    cohort = lm.Cohort(subjects, assays.assign(known=assays.time + 1), available="known")
    assert (cohort.samples.available.tolist(), cohort.features) == ([1, 1, 6, 1, 5], ["z"])


def test_times_equal_but_for_rounding_are_tied():
    subjects, assays = tables(exit=[0.1 + 0.2, 0.3, 0.3 + 1e-9])
    cohort = lm.Cohort(subjects, assays.assign(time=[0.1 + 0.2, 0, 0, 0, 0]))
    assert cohort.exit.tolist() == [0.3 + 1e-9, 0.3, 0.3]
    assert len(cohort.samples) == 5
    days = np.arange(1.0, 4000)
    both = np.concatenate([[float(f"{day / 365.25:.15g}") + 4 for day in days], (days + 1461) / 365.25])
    assert len(np.unique(merge_ties(both, time_tolerance(both)))) == len(days)


def test_single_precision_times_tie_with_double():
    subjects, assays = tables(exit=[0.3, 0.3, 0.3])
    assert len(lm.Cohort(subjects, assays.assign(time=np.float32(0.3))).samples) == 5


def test_durations():
    assert [duration(text, "years") for text in ("6mo", "2 Years", "365.25d", "1.5", 3)] == [0.5, 2, 1, 1.5, 3]
    assert duration("2w", "days") == 14
    for bad in ("6m", "soon", "3 parsecs", None, True, float("nan")):
        with pytest.raises(lm.LagmarkError):
            duration(bad, "days")


def test_a_column_in_both_tables():
    subjects, assays = tables()
    agreeing = lm.Cohort(subjects, assays.assign(age=[60, 50, 70, None, 60]))
    assert (agreeing.role("age"), agreeing.role("z"), agreeing.features) == ("subject", "assay", ["z"])
    disagreeing = lm.Cohort(subjects, assays.assign(age=[64, 50, 70, 50, 60]))
    for use in (disagreeing.role, disagreeing.subject_column, disagreeing.assay_column):
        with pytest.raises(lm.LagmarkError, match="disagree for id 10"):
            use("age")


def test_replicates_keep_the_order_of_the_file():
    assays = pd.DataFrame({"id": [2, 1, 2, 2], "time": 0, "z": [3, 9, 1, 2]})
    assert lm.Cohort(tables()[0], assays).assay_column("z").tolist() == [9, 3, 1, 2]


def test_later_edits_to_the_frames_change_nothing():
    subjects, assays = tables()
    cohort = lm.Cohort(subjects, assays)
    subjects.loc[:, ["exit", "age"]] = 1
    assays.loc[:, ["time", "z"]] = -1.0
    assert_is_the_example(cohort)


def test_subjects_without_an_outcome():
    subjects, assays = tables()
    cohort = lm.Cohort(subjects[["id", "age"]], assays, exit=None, event=None)
    assert not cohort.has_outcome
    assert np.isinf(cohort.exit).all()
    assert len(cohort.samples) == 5


def test_one_long_table():
    subjects, assays = tables()
    visits = assays.merge(subjects)
    assert_is_the_example(lm.Cohort(visits))
    assert_is_the_example(lm.Cohort(visits.assign(exit=visits.exit.where(visits.time == 0))))
    assert lm.Cohort(visits.assign(once=[5, None, None, None, None])).role("once") == "assay"
    assert lm.Cohort(visits[visits.time > 0]).role("z") == "assay"
    with pytest.raises(lm.LagmarkError, match="'event' changes between the visits of id 2"):
        lm.Cohort(visits.assign(event=(visits.time == 5) * 1))
    assert len(lm.Cohort(subjects).samples) == 0


def test_derived_cohorts_equal_those_built_afresh():
    subjects, assays = tables()
    assays["plate"] = list("abcde")
    cohort = lm.Cohort(subjects, assays)
    assert cohort.take([2, 0]).fingerprint() == lm.Cohort(subjects[subjects.id != 2], assays).fingerprint()
    assert cohort.keep_samples(cohort.samples.time == 0).fingerprint() == lm.Cohort(subjects, assays[2:]).fingerprint()
    shortened = cohort.with_outcome(exit=np.full(3, 4.0))
    assert shortened.assay_column("plate").tolist() == list("cdea")
    assert counts(shortened) == {("samples", "sampled after exit"): (1, ("2",))}
    sent = pickle.loads(pickle.dumps(cohort.without_features(keep=["plate", "age"])))
    refilled = sent.with_features(["q"], np.arange(5.0)[None]).take([1])
    assert (sent.features, refilled.features) == ([], ["q"])
    assert refilled.read_features(["q"]).tolist() == [[1, 2]]
    assert refilled.assay_column("plate").tolist() == list("db")


def test_the_fingerprint_sees_every_part():
    subjects, assays = tables()
    cohorts = [
        lm.Cohort(subjects, assays),
        lm.Cohort(subjects, assays, duplicates="mean"),
        lm.Cohort(subjects.assign(age=1), assays),
        lm.Cohort(subjects.assign(event=1), assays),
        lm.Cohort(subjects, assays.assign(z=[1, 3, 7, 2, 1e-9])),
        lm.Cohort(subjects, assays.assign(plate="a")),
        lm.Cohort(subjects, assays.assign(plate="b")),
    ]
    assert len({cohort.fingerprint() for cohort in cohorts}) == len(cohorts)
    assert lm.Cohort(subjects[::-1], assays[::-1]).fingerprint() == cohorts[0].fingerprint()


def test_pbcseq():
    cohort = lm.datasets.pbcseq(event="cause", event_values={"death": "death", "transplant": "transplant"})
    assert (cohort.n_subjects, len(cohort.samples), cohort.time_unit) == (312, 1945, "years")
    assert np.bincount(cohort.cause).tolist() == [143, 140, 29]


def test_shuffled_tables_and_text_ids_give_the_same_fit():
    subjects, assays = lm.datasets.simulate_tables(200)
    formula = f"{assays.columns[-1]} + age"
    expected = lm.cox(formula, lm.Cohort(subjects, assays)).coefficients
    shuffled = [table.sample(frac=1, random_state=2).iloc[:, ::-1] for table in (subjects, assays)]
    assert lm.cox(formula, lm.Cohort(*shuffled)).coefficients.equals(expected)
    as_text = [table.assign(id=table.id.astype(str)) for table in shuffled]
    np.testing.assert_allclose(lm.cox(formula, lm.Cohort(*as_text)).coefficients, expected, rtol=1e-9)


def test_a_summary_repeats_the_detection_limit_rule():
    subjects, assays = lm.datasets.simulate_tables(200)
    results = np.exp(assays.iloc[:, -1]).round(3)
    assays["crp"] = results.astype(str).where(results >= 0.5, "<0.5")
    fit = lm.cox("log(crp)", lm.Cohort(subjects, assays, detection_limit="half"))
    stated = lm.cox("log(crp)", lm.Cohort(subjects, assays.assign(crp=results.where(results >= 0.5, 0.25))))
    assert fit.coefficients.equals(stated.coefficients)
    assert "half the limit" in " ".join(fit.summary().split())
