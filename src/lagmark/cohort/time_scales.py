"""Whether the samples and the follow-up are timed in one unit."""

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort.subjects import Columns, FollowUp
from lagmark.errors import LagmarkError

_NEARLY_ALL = 0.9
_FEWEST_SUBJECTS = 5
_LEAST_RATIO = 4  # weeks in a month, the closest pair of units
_LEAST_Z = 4


def check_time_scales(
    follow_up: FollowUp, subject: Ints, time: Floats, columns: Columns, has_dates: bool
) -> tuple[str, ...]:
    """Refuse times that seem to be in two units. `subject` is each sample's row in `follow_up`.

    If one table `has_dates`, the user has had to state the other's unit, so samples that only seem early get a note.
    """
    last = np.full(len(follow_up.exit), -np.inf)
    np.maximum.at(last, subject, time)
    late = _too_late(follow_up, subject, time, last)
    fault = late or _too_early(follow_up, last)
    if fault is None:
        return ()
    message = (
        f"{fault}, as if '{columns.time}' and '{columns.exit}' were in different units. Give the unit of "
        f"'{columns.exit}' with time_unit= and that of '{columns.time}' with sample_time_unit=, which converts it. "
        "If the times are right as they are, give the same unit for both."
    )
    if late or not has_dates:
        raise LagmarkError(message)
    return (message,)


def _too_late(follow_up: FollowUp, subject: Ints, time: Floats, last: Floats) -> str | None:
    """Samples may go on after a non-fatal event, but hardly after censoring."""
    entry, exit, censored = follow_up.entry, follow_up.exit + follow_up.tolerance, follow_up.cause == 0
    if np.count_nonzero(last > exit) < _FEWEST_SUBJECTS:
        return None
    first = np.full(len(exit), np.inf)
    np.minimum.at(first, subject, time)
    late = time > exit[subject]
    later = late | (time > np.maximum(first, entry)[subject])
    shares = [late[rows].mean() for rows in (later, later & censored[subject]) if rows.any()]
    # Where follow-up was cut at a horizon, those who left before it have no late samples.
    left = (last > entry) & (exit < exit.max())
    stretched = min(shares) > 0.5 and _in_step(last[left], exit[left]) and np.median((last / exit)[left]) > 2
    if min(shares) >= _NEARLY_ALL or stretched:
        return f"{late.sum():,} of the {later.sum():,} samples after baseline come after their subject's exit"
    return None


def _too_early(follow_up: FollowUp, last: Floats) -> str | None:
    """Sampling may end long before anyone's exit, but then its end does not follow each subject's."""
    resampled = last > 0
    last, exit = last[resampled], follow_up.exit[resampled]
    if np.count_nonzero(_LEAST_RATIO * last > exit) > len(last) / 100 or not _in_step(last, exit):
        return None
    return f"Samples end in step with follow-up, yet at about 1/{np.median(exit / last):.0f} of each subject's exit"


def _in_step(last: Floats, exit: Floats) -> bool:
    """Whether those who are followed for longer have a later last sample, beyond chance."""
    if len(last) < 2 * _FEWEST_SUBJECTS or np.ptp(last) == 0 or np.ptp(exit) == 0:
        return False
    correlation = pd.Series(last).rank().corr(pd.Series(exit).rank())
    return bool(correlation > np.clip(_LEAST_Z / np.sqrt(len(last)), 0.25, 0.9))
