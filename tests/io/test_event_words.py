"""A variant of an event's word is never censored in silence."""

import pandas as pd
import pytest

import lagmark as lm


def cohort_of(values, event_values):
    subjects = pd.DataFrame({"id": range(len(values)), "exit": range(1, len(values) + 1), "event": values})
    return lm.Cohort(subjects.assign(x=subjects["id"] % 2), event_values=event_values)


@pytest.mark.parametrize(
    ("event", "variant"),
    [
        *(("death", slip) for slip in ("deaht", "deth", "deatth", "dwath", "Deaths", "died", "Dead", "death?")),
        ("death", "Death (cardiac)"),
        ("dead", "daed"),
        ("relapse", "relapsed"),
        ("heart failure", "heart-failure"),
        ("heart failure", "hart failure"),
        *(
            ("MI", kind)
            for kind in ("M.I.", "MI fatal", "non-fatal MI", "MI, not fatal", "myocardial infarction", "AMI")
        ),
        ("death", "died without relapse"),
        ("death", "fatal stroke"),
        ("yes", "Y"),
        ("yes", "yse"),
        (1, "yes"),
        (1, "1 (probable)"),
    ],
)
def test_a_near_miss_is_refused(event, variant):
    with pytest.raises(lm.LagmarkError, match="would count as censored") as refusal:
        cohort_of([event, "alive", variant, event], event)
    assert repr(variant) in str(refusal.value)


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("relapse", "no relapse"),
        ("event", "event-free"),
        ("CV death", "non-CV death"),
        ("cause 1", "cause 2"),
        ("type I", "type II"),
        ("PD", "SD"),
        ("CHD", "CVD"),
        ("death after relapse", "relapse"),
        ("progression", "regression"),
        ("relapse", "alive without relapse"),
        ("death", "non-fatal stroke"),
        ("fatal MI", "non-fatal MI"),
        ("no response", "response"),
        ("yes", "no"),
        ("death", "transplant"),
        ("uncensored", "censored"),
        (1, "-1"),
        (1, "11"),
    ],
)
def test_another_outcome_is_censoring(event, other):
    assert cohort_of([event, other], event).cause.tolist() == [1, 0]


def test_listing_the_censoring_values_settles_a_doubt_and_admits_no_others():
    values, coding = ["STEMI", "NSTEMI", "alive"], {"stemi": "STEMI", "censored": ["NSTEMI", "alive"]}
    cohort = cohort_of(values, coding)
    assert (cohort.cause.tolist(), cohort.causes) == ([1, 0, 0], ("stemi",))
    with pytest.raises(lm.LagmarkError, match="also holds moved"):
        cohort_of([*values, "moved"], coding)


def test_summaries_count_what_was_taken_as_censoring():
    cohort = cohort_of(["death", "death", "alive", "verstorben", "death", "alive"], "death")
    for fit in (lm.cox("x", cohort), lm.cox("Surv(exit, event) ~ x", cohort.subjects, event_values="death")):
        assert "taken as censoring: alive (2), verstorben (1)." in fit.summary()


@pytest.mark.parametrize(
    "name",
    [
        "alive",
        "is_alive",
        "Alive5y",
        "survived",
        "Survivor",
        "survival",
        "event_free",
        "RelapseFree",
        "no_event",
        "CNSR",
    ],
)
def test_a_column_that_may_mark_the_survivors_needs_its_coding(name):
    subjects = pd.DataFrame({"id": range(6), "exit": range(1, 7), name: [0, 0, 1, 0, 1, 1], "x": [1, 0, 1, 1, 0, 0]})
    for attempt in (lambda: lm.Cohort(subjects, event=name), lambda: lm.cox(f"Surv(exit, {name}) ~ x", subjects)):
        with pytest.raises(lm.LagmarkError, match=r"event_values=0 if.*event_values=1 if"):
            attempt()
    for value in (0, 1):
        assert lm.Cohort(subjects, event=name, event_values=value).cause.tolist() == (subjects[name] == value).tolist()


@pytest.mark.parametrize(
    "name", ["died", "survival_status", "relapse_free_survival_event", "non_fatal_mi", "non_survivor", "liver_failure"]
)
def test_other_names_are_taken_as_they_are(name):
    assert lm.Cohort(pd.DataFrame({"id": [1, 2], "exit": 1, name: [1, 0]}), event=name).cause.tolist() == [1, 0]
