"""Small cohorts with every complication that a scan shares with a single fit."""

import numpy as np
import pandas as pd

import lagmark as lm


def tables(seed=0, subjects=120, features=5, missing=0.25, entry=False, replicates=False):
    """Whole-number times, so that events tie with one another and with visits. The first feature lacks no cell."""
    rng = np.random.default_rng(seed)
    frailty = rng.normal(size=subjects)
    start = rng.integers(0, 6, subjects) * entry
    people = pd.DataFrame(
        {
            "id": np.arange(subjects),
            "entry": start,
            "exit": start + np.ceil(np.minimum(rng.exponential(14 * np.exp(-0.6 * frailty)), 20)),
            "event": rng.binomial(1, 0.7, subjects),
            "age": rng.normal(60, 9, subjects),
            "site": rng.choice(list("abc"), subjects),
            "copies": rng.integers(0, 4, subjects),
            "share": rng.uniform(0.5, 3, subjects),
            "family": np.arange(subjects) // 3,
        }
    )
    who = np.repeat(np.arange(subjects), 6)
    time = np.cumsum(rng.integers(1 - replicates, 4, (subjects, 6)), axis=1)
    time = (time - time[:, :1] + rng.choice([-2, 0, 0, 0, 1], (subjects, 1)) + start[:, None]).ravel()
    values = np.exp(0.3 * frailty[who] + rng.normal(0, 0.4, (features, len(who))))
    values[1:][rng.random(values[1:].shape) < missing] = np.nan
    assays = pd.DataFrame({"id": who, "time": time, "known": time + rng.integers(0, 5, len(who))})
    assays["dose"] = np.where(rng.random(len(who)) < 0.1, np.nan, rng.normal(size=len(who)))
    return people, assays.join(pd.DataFrame(values.T).add_prefix("m"))


def cohort(seed=0, features=5, entry=False, missing=0.25, **options):
    people, assays = tables(seed, features=features, missing=missing, entry=entry, replicates="duplicates" in options)
    names = [name for name in assays if name.startswith("m")]
    return lm.Cohort(people, assays, entry="entry" if entry else None, features=names, **options)
