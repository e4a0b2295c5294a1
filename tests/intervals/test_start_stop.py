"""Cohort.start_stop: worked examples, awkward inputs, and a brute-force reading of the time rules."""

import numpy as np
import pandas as pd
import pytest
from time_rules import TICK, Study, cohort_of

import lagmark as lm


def rows(cohort, **options):
    return cohort.start_stop(["z"], **options)[["start", "stop", "z", "event"]].to_numpy().tolist()


def test_two_subjects():
    cohort = cohort_of([("K", 8, 1), ("L", 7, 0)], [("K", 0, 2), ("K", 5, 3), ("L", 0, 0), ("L", 4, 1)])
    assert rows(cohort) == [[0, 5, 2, 0], [5, 8, 3, 1], [0, 4, 0, 0], [4, 7, 1, 0]]
    assert cohort.start_stop(["z"])["id"].tolist() == ["K", "K", "L", "L"]


@pytest.mark.parametrize(
    ("exit", "samples", "expected"),
    [
        (4, [(0, 1.2), (6, 2.0)], [[0, 4, 1.2, 1]]),
        (3, [(0, 4), (3, 6)], [[0, 3, 4, 1]]),
        (10, [(0, 1), (4, 2), (10, 3), (12, 4)], [[0, 4, 1, 0], [4, 10, 2, 1]]),
        (0.3, [(0, 1), (0.1 + 0.2, 2)], [[0, 0.3, 1, 1]]),
        (0.1 + 0.2, [(0, 1), (0.3, 2)], [[0, 0.1 + 0.2, 1, 1]]),
        (5, [(2, 7)], [[2, 5, 7, 1]]),
    ],
)
def test_an_event_sees_only_earlier_results(exit, samples, expected):
    assert rows(cohort_of([("P", exit, 1)], [("P", *sample) for sample in samples])) == expected


def test_the_latest_sample_before_the_origin_is_the_baseline():
    subjects = pd.DataFrame({"id": [1], "entry": [3], "exit": [8], "event": [1]})
    cohort = lm.Cohort(subjects, pd.DataFrame({"id": 1, "time": [-30, -2], "z": [5, 6]}), entry="entry")
    assert rows(cohort) == rows(cohort, lag=4) == [[3, 8, 6, 1]]


def test_early_rules():
    cohort = cohort_of([("P", 9, 1), ("Q", 9, 0)], [("P", 0, 5), ("P", 3, 6), ("Q", 1, 7)])
    assert rows(cohort, lag=2) == [[0, 5, 5, 0], [5, 9, 6, 1], [3, 9, 7, 0]]
    assert rows(cohort, lag=2, early="zero") == [[0, 2, 0, 0], [2, 5, 5, 0], [5, 9, 6, 1], [3, 9, 7, 0]]


def test_a_late_first_sample_can_be_the_baseline():
    assert rows(cohort_of([("Q", 9, 0)], [("Q", 1, 7)], baseline_within=1), lag=2) == [[1, 9, 7, 0]]


def test_a_lag_in_years_meets_an_exit_in_days():
    cohort = cohort_of([("P", (100 + 1461) / 365.25, 1)], [("P", 0, 1), ("P", 100 / 365.25, 2)], time_unit="years")
    assert [row[2:] for row in rows(cohort, lag="4y")] == [[1, 1]]


def test_each_marker_keeps_its_own_values_and_subject_columns_follow():
    subjects = pd.DataFrame({"sex": ["f"], "exit": [3], "event": [1], "id": [1]})
    assays = pd.DataFrame({"id": 1, "time": [0, 1, 2], "a": [1, None, 2], "b": ["low", "high", None]})
    table = lm.Cohort(subjects, assays).start_stop(["a", "b"])
    assert list(table) == ["id", "start", "stop", "event", "a", "b", "sex"]
    assert table[["stop", "a", "b"]].to_numpy().tolist() == [[1, 1, "low"], [2, 1, "high"], [3, 2, "high"]]


def test_what_has_no_value_is_counted():
    table = cohort_of([("P", 4, 1), ("Q", 3, 1)], [("P", 1, 2)]).start_stop(["z"])
    counted = {each.what: (each.count, each.ids) for each in table.attrs["left_out"]}
    assert counted == {"subjects": (1, ("Q",)), "events": (1, ("Q",)), "person-time": (4, ("P", "Q"))}


@pytest.mark.parametrize(
    ("rule", "value"), [("mean", 4), ("median", 3), ("min", 1), ("max", 8), ("first", 3), ("last", 1)]
)
def test_replicates_need_a_rule(rule, value):
    data = [("P", 4, 1)], [("P", 0, 3), ("P", 0, 8), ("P", 0, 1), ("P", 0, None)]
    assert rows(cohort_of(*data, duplicates=rule)) == [[0, 4, value, 1]]
    with pytest.raises(lm.LagmarkError, match=r"'z' has different results for id P at time 0.*duplicates="):
        rows(cohort_of(*data))


def test_equal_or_unused_replicates_need_none():
    assert rows(cohort_of([("P", 4, 1)], [("P", 0, 3), ("P", 0, 3), ("P", 4, 1), ("P", 4, 2)])) == [[0, 4, 3, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lag": -1}, "negative"),
        ({"lag": 30}, "longer than all follow-up"),
        ({"early": "zeroes"}, "Did you mean 'zero'"),
        ({"names": ["zz"]}, "Did you mean 'z'"),
        ({"names": ["exit"]}, "assay columns only"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        cohort_of([("P", 4, 1)], [("P", 0, 3)]).start_stop(**{"names": ["z"], **options})


@pytest.mark.parametrize("seed", range(24))
def test_rows_follow_a_brute_force_reading_of_the_rules(seed):
    study, unit = Study.random(seed), 0.1 if seed % 5 else 1.0
    cohort, histories = study.cohort(unit), list(zip(study.histories("a"), study.histories("b"), strict=True))
    for lag, early in [(0, "carry"), (1.25, "carry"), (0.75, "zero")]:
        table = cohort.start_stop(["a", "b"], lag * unit, early)
        found = {
            (row.id, tick): (row.a, row.b, row.event and tick == round(row.stop / unit / TICK))
            for row in table.itertuples()
            for tick in range(round(row.start / unit / TICK) + 1, round(row.stop / unit / TICK) + 1)
        }
        expected = {
            (row.id, round(t / TICK)): (a.value(t, lag, early), b.value(t, lag, early), row.event and t == row.exit)
            for (row, a), (_, b) in histories
            for t in np.arange(row.exit, row.entry, -TICK)
        }
        expected = {key: values for key, values in expected.items() if not np.isnan(values).any()}
        assert found.keys() == expected.keys()
        np.testing.assert_allclose([found[key] for key in expected], list(expected.values()), atol=1e-12)
        assert ((table["stop"] - table["start"]) / unit > 0.9 * TICK).all()
        lost = sum(each.count for each in table.attrs["left_out"] if each.what == "person-time")
        assert (table["stop"] - table["start"]).sum() + lost == pytest.approx((cohort.exit - cohort.entry).sum())
