"""The models that each format version keeps as files, with the risks that they gave when they were written.

After raising FORMAT_VERSION, run this file to add that version's folder. Older folders are never rewritten.
"""

from pathlib import Path

import lagmark as lm
from lagmark.storage.files import FORMAT_VERSION

HERE = Path(__file__).parent
TERMS = "value(log(bili), lag='6mo') + scale(albumin) + C(trt) + ns(age, df=2) + strata(female)"


def pbcseq_tables():
    cohort = lm.datasets.pbcseq()
    samples = {"id": cohort.ids[cohort.samples.subject], "time": cohort.samples.time}
    return cohort.subjects, cohort.assay_column("bili").reset_index(drop=True).to_frame().assign(**samples)


def staggered_pbcseq():
    """Entry is delayed by 0 to 1.5 years."""
    subjects, assays = pbcseq_tables()
    entry = subjects["id"] % 4 / 2
    assays["time"] += assays["id"] % 4 / 2
    return lm.Cohort(subjects.assign(entry=entry, exit=subjects["exit"] + entry), assays, entry="entry")


def pbcseq_with_a_keyword_column():
    """Format 1 had no keyword `since_entry`, so a column of that name stood without backticks."""
    subjects, assays = pbcseq_tables()
    return lm.Cohort(subjects.assign(since_entry=subjects["age"]), assays)


COHORTS = {"joint-entry": staggered_pbcseq, "joint-keyword": pbcseq_with_a_keyword_column}
MODELS = {
    "cox": lambda: lm.cox(TERMS, lm.datasets.pbcseq()),
    "landmark": lambda: lm.landmark_cox("log(bili) + age", lm.datasets.pbcseq(), landmark=2, within=4),
    "joint": lambda: lm.joint(TERMS.replace("scale(albumin)", "value(scale(albumin))"), lm.datasets.pbcseq()),
    "joint-causes": lambda: lm.joint(
        "value(log(bili), lag=1, early='zero') + age",
        lm.datasets.pbcseq(event="cause", event_values={"death": "death", "transplant": "transplant"}),
        baseline_hazard="weibull",
    ),
    "joint-entry": lambda: lm.joint("value(log(bili), lag=1) + area(log(bili)) + age", staggered_pbcseq()),
    "joint-stated": lambda: lm.joint(
        "value(log(bili)) + value(albumin) + age",
        lm.datasets.pbcseq(),
        markers="albumin ~ ns(time, 3) + trt + (time || id)",
        baseline_hazard="piecewise",
    ),
    "joint-keyword": lambda: lm.joint(
        "value(log(bili)) + ns(`since_entry`, 2) + `since_entry`:trt",
        pbcseq_with_a_keyword_column(),
        markers="log(bili) ~ time + scale(`since_entry`) + (time | id)",
    ),
}


def risks(model, name):
    cohort = COHORTS.get(name, lm.datasets.pbcseq)()
    return model.predict(cohort.take(cohort.ids.isin([2, 4, 14])), 2, [1, 3])[["risk", "risk_low", "risk_high"]]


if __name__ == "__main__":
    for name, make in MODELS.items():
        fit = make()
        saved = fit.save(HERE / f"format-{FORMAT_VERSION}" / f"{name}.lagmark")
        risks(fit, name).to_csv(saved.with_suffix(".csv"), index=False)
