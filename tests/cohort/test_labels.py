"""Columns that name subjects and groups."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

SUBJECTS, ASSAYS = lm.datasets.simulate_tables(200, alpha=0.8)
ROWS, FORMULA = lm.Cohort(SUBJECTS, ASSAYS).start_stop(), "Surv(start, stop, event) ~ f0000"


@pytest.mark.parametrize("name", ["id", "ID", "USUBJID", "Patient ID"])
@pytest.mark.parametrize("estimator", [lm.cox, lm.penalized_cox])
def test_a_ready_made_table_s_id_is_used(name, estimator):
    rows = ROWS.rename(columns={"id": name})
    assert estimator(FORMULA, rows).n_subjects == len(SUBJECTS)
    with pytest.raises(lm.LagmarkError, match=rf"overlap.*cluster='{name}'.*id=False"):
        estimator(FORMULA, pd.concat([rows, rows]))
    assert estimator(FORMULA, pd.concat([rows, rows]), id=False).n_subjects == 2 * len(rows)


def test_an_id_that_groups_related_rows():
    eyes, formula = SUBJECTS.assign(id=SUBJECTS["id"] // 2), "Surv(exit, event) ~ age"
    expected = lm.cox(formula, eyes.rename(columns={"id": "pair"}), cluster="pair").coefficients
    pd.testing.assert_frame_equal(lm.cox(formula, eyes, cluster="id").coefficients, expected)
    assert lm.cox(f"{formula} + strata(`id`)", eyes).converged
    with pytest.raises(lm.LagmarkError, match="overlap"):
        lm.cox(formula, eyes, cluster="sex")


USES = {
    "cluster": lambda cohort: lm.cox("f0000", cohort, cluster="site").coefficients,
    "cluster of rows": lambda cohort: lm.cox(FORMULA, cohort.start_stop(["f0000"]), cluster="site").coefficients,
    "strata": lambda cohort: lm.cox("f0000 + strata(site)", cohort).predict(cohort, 1, 2)[["risk"]],
    "joint strata": lambda cohort: lm.joint("value(f0000) + strata(site)", cohort).coefficients,
    "levels": lambda cohort: lm.cox("C(site) + C(plate)", cohort).coefficients,
    "scan": lambda cohort: lm.scan("value(feature) + C(plate)", cohort, cluster="site", features="f0000").table[["z"]],
    "folds": lambda cohort: lm.penalized_cox("f0000 + age", cohort, folds="site", n_penalties=3).cv[["deviance"]],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_labels_may_mix_numbers_and_words(use, tmp_path):
    def cohort(labels):
        SUBJECTS.assign(site=np.take(labels, SUBJECTS.index % 4)).to_csv(tmp_path / "s.csv", index=False)
        return lm.Cohort(tmp_path / "s.csv", ASSAYS.assign(plate=np.take(labels, ASSAYS.index % 4)))

    np.testing.assert_allclose(use(cohort(["1000", "1001", "1002", "F.1"])), use(cohort(list("abcd"))))
    with pytest.raises(lm.LagmarkError, match=r"should hold numbers but has 'F\.1'"):
        lm.cox("site", cohort(["1000", "1001", "1002", "F.1"]))
