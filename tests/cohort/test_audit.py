import numpy as np
import pandas as pd
import pytest

import lagmark as lm

SUBJECTS, ASSAYS = lm.datasets.simulate_tables(400, seed=5)
ASSAYS = ASSAYS.set_axis(["id", "time", "z"], axis="columns")
INTERVALS = lm.Cohort(SUBJECTS, ASSAYS).start_stop()
LONGEST = int(INTERVALS.groupby("id").size()[INTERVALS.groupby("id").event.any()].idxmax())  # of those with an event
ROW = int(np.flatnonzero(INTERVALS.id == LONGEST)[2])


def found(audit):
    return {finding.check: list(finding.rows) for finding in audit.findings}


def changed(frame, row, **cells):
    frame = frame.astype(dict.fromkeys(cells, float))
    frame.loc[row, list(cells)] = list(cells.values())
    return frame


@pytest.mark.parametrize("seed", range(6))
def test_clean_data_have_no_findings(seed):
    subjects, assays = lm.datasets.simulate_tables(100 * 2**seed, features=4, seed=seed)
    rng = np.random.default_rng(seed)
    assays = assays.assign(skewed=rng.lognormal(size=len(assays)), rare=rng.random(len(assays)) // 0.99)
    cohort = lm.Cohort(subjects, assays.assign(counts=rng.poisson(0.7, len(assays))))
    assert cohort.audit().table.empty
    assert "nothing found" in repr(lm.audit(cohort))
    assert found(lm.audit(cohort.start_stop(), cohort)) == {}
    for early in ("carry", "zero"):
        table = cohort.start_stop(cohort.features[:2], lag=0.7, early=early)
        assert found(lm.audit(table, assays, subjects=subjects, lag=0.7)) == {}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"start": INTERVALS.start[ROW] - 0.1}, {"overlaps": [ROW - 1, ROW]}),
        ({"start": INTERVALS.start[ROW] + 0.1}, {"gaps": [ROW]}),
        ({"start": INTERVALS.start[ROW] + 1e-14}, {}),
        ({"stop": INTERVALS.start[ROW]}, {"order": [ROW], "gaps": [ROW + 1]}),
        ({"stop": np.nan}, {"missing times": [ROW], "gaps": [ROW + 1]}),
        ({"event": 1}, {"event indicator": [ROW]}),
        ({"event": 2}, {"event indicator": [ROW]}),
        ({"event": np.nan}, {"event indicator": [ROW]}),
        ({"z": -999}, {"implausible values": [ROW]}),
        ({"z": np.inf}, {"infinite values": [ROW]}),
    ],
)
def test_planted_faults_in_intervals(cells, expected):
    assert found(lm.audit(changed(INTERVALS, ROW, **cells))) == expected


def test_order_recurrence_and_follow_up():
    swapped = INTERVALS.rename(index={ROW: ROW + 1, ROW + 1: ROW}).sort_index()
    assert found(lm.audit(swapped)) == {"order": [ROW]}
    assert found(lm.audit(changed(INTERVALS, ROW, event=1), recurrent=True)) == {}
    last = int(np.flatnonzero(INTERVALS.id == LONGEST)[-1])
    late = changed(INTERVALS, last, stop=INTERVALS.stop[last] + 0.01, event=1 - INTERVALS.event[last])
    audit = lm.audit(late, subjects=SUBJECTS)
    assert found(audit) == {"outside follow-up": [last], "event indicator": [last]}
    assert not audit.passed
    assert audit.table.ids[0] == (str(LONGEST),)
    assert found(lm.audit(changed(INTERVALS, 0, start=-1))) == {"outside follow-up": [0]}


@pytest.mark.parametrize("seed", range(5))
def test_every_row_with_a_future_value_is_found(seed):
    rng = np.random.default_rng(seed)
    assays = ASSAYS[ASSAYS.id.isin(SUBJECTS.id[:40])]
    assays = assays.assign(
        known=assays.time + rng.choice([0, 0.3, 1.5], len(assays)), z=rng.permutation(len(assays)) + 1
    )
    table = lm.Cohort(SUBJECTS, assays, available="known").start_stop(lag=0.5)
    planted = []
    for row in rng.choice(len(table), 40, replace=False):
        own = assays[assays.id == table.id[row]]
        future = own[np.maximum(own.time + 0.5 * (own.time > 0), own.known) > table.start[row] + 1e-9]
        if len(future):
            table.loc[row, "z"] = rng.choice(future.z)
            planted.append(row)
    audit = found(lm.audit(table, assays.sample(frac=1, random_state=1), available="known", lag=0.5))
    assert audit["future values"] == sorted(planted)
    assert not {"outdated values", "untraced values"} & set(audit)


def test_where_a_wrong_value_came_from():
    assays = pd.DataFrame({"id": 1, "time": [1, 3, 5, 9], "z": [10, 20, 30, 40], "stage": list("abcd")})
    table = pd.DataFrame({"id": 1, "start": [0, 1, 3, 5], "stop": [1, 3, 5, 8], "event": [0, 0, 0, 1]})
    assert found(lm.audit(table.assign(z=[10, 10, 10, 40]), assays)) == {
        "future values": [0, 3],
        "outdated values": [2],
    }
    assert found(lm.audit(table.assign(z=[0.5, 15, 25, 30]), assays)) == {
        "future values": [1, 2],
        "untraced values": [0],
    }
    grades = table.assign(grade=[None, "b", "b", "c"])
    assert found(lm.audit(grades, assays, markers={"grade": "stage"})) == {"future values": [1]}
    with pytest.raises(lm.LagmarkError, match="share no column"):
        lm.audit(grades, assays)


def with_samples(**columns):
    return pd.concat([ASSAYS, pd.DataFrame({"z": 0.123, **columns})], ignore_index=True)


def test_planted_faults_in_a_cohort():
    def audit(subjects=SUBJECTS, assays=ASSAYS, **options):
        return found(lm.Cohort(subjects, assays, **options).audit())

    added, first = len(ASSAYS), SUBJECTS.id[0]
    assert audit(assays=with_samples(id=first, time=np.arange(20, 27))) == {
        "samples after exit": [*range(added, added + 7)]
    }
    assert audit(assays=with_samples(id=[-5], time=0)) == {"unknown subjects": [added]}
    assert audit(assays=with_samples(id=[first], time=0)) == {"replicates": [0, added]}
    assert audit(assays=ASSAYS[ASSAYS.id != first]) == {"no samples": [0]}
    assert audit(assays=changed(ASSAYS, 0, time=0.01)) == {"late first sample": [0]}
    assert audit(subjects=changed(SUBJECTS, 7, age=580)) == {"implausible values": [7]}
    assert audit(subjects=SUBJECTS.assign(arm=["A"] * 399 + ["a"])) == {"misspelt categories": [399]}
    assert audit(assays=ASSAYS.assign(age=1)) == {"unusable columns": []}
    slow = changed(ASSAYS.assign(known=ASSAYS.time), 0, known=99)
    assert audit(assays=slow, available="known") == {"samples not yet available": [0]}


@pytest.mark.parametrize(("name", "value"), [("bili", 1100), ("bili", -1), ("albumin", 0.0035), ("albumin", 35)])
def test_implausible_values_among_skewed_markers(name, value):
    cohort = lm.datasets.pbcseq(features=["bili", "albumin"])
    values = cohort.read_features(cohort.features)
    values[cohort.features.index(name), 100] = value
    assert found(cohort.with_features(cohort.features, values).audit())["implausible values"] == [100]


def test_declared_limits():
    cohort = lm.Cohort(SUBJECTS, ASSAYS)
    assert found(cohort.audit(ranges={"z": (None, 4)})) == {"implausible values": np.flatnonzero(ASSAYS.z > 4).tolist()}
    stale = np.flatnonzero(INTERVALS.stop - INTERVALS.start > 2.5).tolist()
    assert (
        found(cohort.audit(stale_after=2.5)) == found(lm.audit(INTERVALS, stale_after=2.5)) == {"stale values": stale}
    )
    for options in ({"ranges": {"zz": (0, 1)}}, {"ranges": {"z": 3}}, {"stale_after": 0}, {"lag": 1}):
        with pytest.raises(lm.LagmarkError):
            lm.audit(cohort, **options)


def test_patterns_in_time():
    dropouts = ASSAYS[(ASSAYS.id % 3 > 0) | (ASSAYS.time == 0)]
    assert set(found(lm.Cohort(SUBJECTS, dropouts).audit())) == {"stale values"}
    cases = SUBJECTS[SUBJECTS.event == 1][::2]
    prompted = lm.Cohort(SUBJECTS, with_samples(id=cases.id, time=cases.exit * 0.995))
    assert set(found(prompted.audit())) == set(found(lm.audit(prompted.start_stop()))) == {"visits before events"}
    only_when_ill = prompted.keep_samples(
        ~prompted.ids[prompted.samples.subject].isin(cases.id) | (prompted.assay_column("z") == 0.123)
    )
    assert "first samples before events" in found(only_when_ill.audit())
    early = SUBJECTS[SUBJECTS.event == 1].exit.idxmin()
    delayed = changed(SUBJECTS.assign(entry=SUBJECTS.exit / 2 + SUBJECTS.exit[early] / 2), early, entry=0)
    audit = lm.Cohort(delayed[delayed.exit > delayed.entry].reset_index(), ASSAYS, entry="entry").audit().table
    assert audit.set_index("check").loc["sparse risk sets", "severity"] == "warning"


def test_the_timeline():
    cohort = lm.Cohort(SUBJECTS, ASSAYS.assign(known=ASSAYS.time + 0.1), available="known")
    axis = cohort.audit().plot(ids=[LONGEST]).axes[0]
    assert [label.get_text() for label in axis.get_yticklabels()] == [str(LONGEST)]
    assert axis.collections[2].get_array().tolist() == ASSAYS.z[ASSAYS.id == LONGEST].tolist()
    axis = lm.audit(changed(INTERVALS, ROW, event=1)).plot().axes[0]
    assert str(LONGEST) in [label.get_text() for label in axis.get_yticklabels()]
    assert not cohort.audit().plot(labels=False).axes[0].get_yticklabels()
