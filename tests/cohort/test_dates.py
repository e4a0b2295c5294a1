import numpy as np
import pandas as pd
import pytest

import lagmark as lm

START, END = pd.to_datetime(["2020-01-15", "2020-02-03"]), pd.to_datetime(["2021-01-14", "2020-03-04"])
DRAWN = pd.to_datetime(["2020-01-13", "2020-01-25", "2020-02-03"])


def cohort(write, start=START, end=None, **options):
    subjects = pd.DataFrame({"id": [1, 2], "start": write(start), "exit": end or write(END), "event": 1})
    assays = pd.DataFrame({"id": [1, 1, 2], "time": write(DRAWN), "z": 1.0})
    return lm.Cohort(subjects, assays, **{"time_zero": "start", **options})


def written(style):
    return lambda dates: dates.strftime(style)


STYLES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%Y%m%d"]
STYLES += ["%Y-%m-%dT%H:%M:%S+02:00", "%m/%d/%Y %I:%M %p", "%d%b%Y:%H:%M:%S", "%m/%d/%Y %H:%M %p"]


@pytest.mark.parametrize(
    "write",
    [
        *map(written, STYLES),
        lambda dates: dates,
        lambda dates: dates.date,
        lambda dates: dates.tz_localize("Asia/Tokyo"),
        lambda dates: dates.strftime("%Y%m%d").astype(int),
        lambda dates: (dates - pd.Timestamp("1960-01-01")).days,
    ],
)
def test_dates_become_time_since_zero(write):
    found = cohort(write, time_unit="days")
    assert (found.exit.tolist(), found.samples.time.tolist()) == ([365, 30], [-2, 10, 0])


def test_units():
    assert cohort(lambda dates: dates).time_unit == "days"
    np.testing.assert_allclose(cohort(lambda dates: dates, time_unit="y").exit, [365 / 365.25, 30 / 365.25])
    assert cohort(lambda dates: dates, end=[12, 1], time_unit="months").exit.tolist() == [12, 1]


def test_an_ambiguous_column_needs_date_format():
    start = pd.to_datetime(["2020-01-02", "2020-02-03"])
    with pytest.raises(lm.LagmarkError, match=r"'start' are ambiguous: '02/01/2020'.*date_format='dmy'"):
        cohort(written("%d/%m/%Y"), start)
    for style, declared in [("%d/%m/%Y", "dmy"), ("%m/%d/%y", "mdy"), ("%j of %Y", "%j of %Y")]:
        assert cohort(written(style), start, date_format=declared).exit.tolist() == [378, 30]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_zero": None}, "holds dates.*time_zero="),
        ({"end": ["2021-01-14", "2020-03"]}, r"'2020-03' in row 2 \(id 2\)"),
        ({"end": ["2021-01-14", "2020-02-30"]}, "'2020-02-30' in row 2"),
        ({"end": ["14/01/2021", "03/14/2020"]}, "do not fit"),
        ({"end": [365, 30]}, "time_unit="),
        ({"end": [44210, 43894], "time_unit": "days"}, "lost their format"),
        ({"start": pd.to_datetime(["2020-01-15", None])}, r"missing in row 2 \(id 2\)"),
        ({"date_format": "dym"}, "date_format="),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        cohort(written("%Y-%m-%d"), **options)


def test_counts_of_days_are_not_taken_for_years():
    with pytest.raises(lm.LagmarkError, match="counts of days"):
        cohort(lambda dates: (dates - pd.Timestamp("1899-12-30")).days, time_unit="years")
