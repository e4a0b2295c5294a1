"""The models that each format version keeps as files, with the risks that they gave when they were written.

After raising FORMAT_VERSION, run this file to add that version's folder. Older folders are never rewritten.
"""

from pathlib import Path

import lagmark as lm
from lagmark.storage.files import FORMAT_VERSION

HERE = Path(__file__).parent
TERMS = "value(log(bili), lag='6mo') + scale(albumin) + C(trt) + ns(age, df=2) + strata(female)"
MODELS = {
    "cox": lambda: lm.cox(TERMS, lm.datasets.pbcseq()),
    "landmark": lambda: lm.landmark_cox("log(bili) + age", lm.datasets.pbcseq(), landmark=2, within=4),
    "joint": lambda: lm.joint(TERMS.replace("scale(albumin)", "value(scale(albumin))"), lm.datasets.pbcseq()),
    "joint-causes": lambda: lm.joint(
        "value(log(bili), lag=1, early='zero') + age",
        lm.datasets.pbcseq(event="cause", event_values={"death": "death", "transplant": "transplant"}),
        baseline_hazard="weibull",
    ),
}


def risks(model):
    cohort = lm.datasets.pbcseq()
    return model.predict(cohort.take(cohort.ids.isin([2, 4, 14])), 2, [1, 3])[["risk", "risk_low", "risk_high"]]


if __name__ == "__main__":
    for name, make in MODELS.items():
        fit = make()
        saved = fit.save(HERE / f"format-{FORMAT_VERSION}" / f"{name}.lagmark")
        risks(fit).to_csv(saved.with_suffix(".csv"), index=False)
