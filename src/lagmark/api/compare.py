"""Comparison of fits by their likelihoods."""

import pandas as pd

from lagmark.api.fit import Fit
from lagmark.errors import LagmarkError
from lagmark.lags.comparison import comparison

_REFITTED = "refitted with every fit's covariates in the markers' means"


def compare(*fits: Fit) -> pd.DataFrame:
    """A row a fit, numbered from 1: its log-likelihood, AIC and BIC, and a test `against` a fit nested in it.

    Fits whose likelihoods do not compare, such as those on different subjects or markers, are refused. A default
    marker model holds the hazard's covariates, so such joint fits are refitted to share one, and differ in the hazard.
    """
    for fit in fits:
        if not isinstance(fit, Fit):
            raise LagmarkError(f"compare() takes Cox or joint fits, one to an argument; got {type(fit).__name__}.")
    results = [fit.result for fit in fits]
    table = comparison(results)
    if results[0].estimator == "joint" and all(hasattr(fit, "fitted") for fit in fits):
        from lagmark.models.joint.fit import with_common_means

        common = [each.result for each in with_common_means([vars(fit)["fitted"] for fit in fits])]
        if refitted := [place + 1 for place, each in enumerate(common) if each is not results[place]]:
            table = comparison(common)
            table.loc[refitted, "note"] = (_REFITTED + "; " + table.loc[refitted, "note"]).str.removesuffix("; ")
    return table
