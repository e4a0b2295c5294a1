"""Comparison of fits by their likelihoods."""

import pandas as pd

from lagmark.api.fit import Fit
from lagmark.errors import LagmarkError
from lagmark.lags.comparison import comparison


def compare(*fits: Fit) -> pd.DataFrame:
    """A row a fit, numbered from 1: its log-likelihood, AIC and BIC, and a test `against` a fit nested in it.

    Fits whose likelihoods do not compare, such as those on different subjects or markers, are refused.
    """
    for fit in fits:
        if not isinstance(fit, Fit):
            raise LagmarkError(f"compare() takes Cox or joint fits, one to an argument; got {type(fit).__name__}.")
    return comparison([fit.result for fit in fits])
