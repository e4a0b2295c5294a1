"""A model read back from a file."""

import os
from pathlib import Path
from typing import Any, NoReturn

from lagmark.api.cox import CoxFit
from lagmark.api.fit import Fit
from lagmark.api.joint import JointFit
from lagmark.api.predict import Predicts
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError
from lagmark.models.cox.forecast import CoxForecaster
from lagmark.models.joint.forecasting.forecaster import JointForecaster
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.setting import Setting
from lagmark.scanning.finished import finished_rows
from lagmark.storage.files import read_content, refusing_malformed
from lagmark.storage.results import restored_result

_FORECASTERS: dict[str, Any] = {"cox": CoxForecaster, "joint": JointForecaster}
_FITS = {"cox": CoxFit, "joint": JointFit}


class NeedsDataError(LagmarkError, AttributeError):
    """A method of a fit that a loaded model lacks. As an AttributeError, it lets `hasattr` answer."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs the data, which a saved model does not hold. Refit the model to use it.")


class LoadedFit(Predicts, Fit):
    """A model without its data: it summarises and predicts."""

    cohort = None

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor.result)
        self._loaded = predictor

    @property
    def _predictor(self) -> Predictor:
        return self._loaded

    @property
    def _training(self) -> None:
        return None

    def _refitted(self, cohort: Cohort) -> Predictor:
        raise NeedsDataError("Cross-validation")

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and (name == "fitted" or hasattr(_FITS[self.result.estimator], name)):
            raise NeedsDataError(name)
        raise AttributeError(f"A loaded model has no attribute '{name}'.")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `fit.save` wrote or, given a scan's checkpoint folder, its finished rows as a table.

    The files are data, so loading them runs no code.
    """
    if isinstance(path, str | os.PathLike) and (folder := Path(path).expanduser()).is_dir():
        return finished_rows(folder)
    content = read_content(path)
    with refusing_malformed(path):
        result = restored_result(content["result"])
        predicting = result if content["refit"] is None else restored_result(content["refit"])
        forecaster = _FORECASTERS[result.estimator].restore(predicting, content["model"])
        return LoadedFit(Predictor(result, forecaster, Setting(**content["setting"])))
