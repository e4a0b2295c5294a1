"""Small panels with tied events, and a partial likelihood written out one event at a time."""

import numpy as np

import lagmark as lm


def panel(seed=1, subjects=100, features=6, **options):
    people, assays = lm.datasets.simulate_tables(subjects, features=features, seed=seed, exit_step=0.25, **options)
    people = people.assign(weight=0.5 + people["id"] % 3, fold=people["id"] % 4)
    return lm.Cohort(people, assays, entry="entry" if "entry" in people else None)


def rows_of(cohort):
    return cohort.start_stop(cohort.features)


def brute_force(rows, x, beta, ties="efron", weights=None, strata=None):
    """The log partial likelihood and its gradient."""
    start, stop, event = rows["start"].to_numpy(), rows["stop"].to_numpy(), rows["event"].to_numpy() > 0
    weight = np.ones(len(rows)) if weights is None else rows[weights].to_numpy()
    stratum = np.zeros(len(rows)) if strata is None else rows[strata].to_numpy()
    risk = weight * np.exp(x @ beta)
    score = (weight * event) @ x
    loglik = score @ beta
    for time, group in set(zip(stop[event], stratum[event], strict=True)):
        at_risk = (start < time) & (stop >= time) & (stratum == group)
        tied = at_risk & event & (stop == time)
        for rank in range(tied.sum()):
            remaining = risk * (at_risk - tied * (ties == "efron") * rank / tied.sum())
            loglik -= weight[tied].mean() * np.log(remaining.sum())
            score = score - weight[tied].mean() * remaining @ x / remaining.sum()
    return loglik, score
