"""Cross-validation by subject, and the results that rest on it."""

import io

import numpy as np
import pytest
from penalized.panels import brute_force, panel, rows_of

import lagmark as lm
from lagmark.models.cox.penalized.validation import assign_folds

PENALTIES = [0.05, 0.02, 0.005]


@pytest.mark.parametrize("relearnt", [False, True])
@pytest.mark.parametrize("as_table", [False, True])
def test_each_fold_is_a_fresh_fit_to_the_other_subjects(relearnt, as_table):
    """With scale() and no standardising, a constant learnt from held-out subjects would change the penalty."""
    data = panel()
    rows, names = rows_of(data), data.features
    formula = "Surv(start, stop, event) ~ " * as_table + ("scale(feature)" if relearnt else "feature") + " + age"
    options = {"features": names, "penalties": PENALTIES, "standardize": not relearnt, "id": "id", "weights": "weight"}
    deviances, events = [], []
    for fold in range(4):
        training = rows[rows["fold"] != fold]
        others = training if as_table else data.take((data.subjects["fold"] != fold).to_numpy())
        betas = lm.penalized_cox(formula, others, **options).coefficient_path.to_numpy().T.copy()
        if relearnt:
            betas[:, :-1] /= (training if as_table else training.groupby("id").first())[names].std().to_numpy()
        whole, part = (
            np.array([brute_force(each, each[[*names, "age"]].to_numpy(), beta, weights="weight")[0] for beta in betas])
            for each in (rows, training)
        )
        deviances.append(-2 * (whole - part))
        events.append(rows.query(f"fold == {fold}").eval("event * weight").sum())
    cv = lm.penalized_cox(formula, rows if as_table else data, folds="fold", **options).cv
    np.testing.assert_allclose(cv["deviance"], np.sum(deviances, axis=0) / sum(events), rtol=1e-5)
    plain = (np.array(deviances).T / events).std(axis=1, ddof=1) / 2
    np.testing.assert_allclose(cv["std_error"], plain, rtol=0.5)


def test_folds_share_out_the_events_and_follow_the_seed():
    data = panel()
    fitted = lm.penalized_cox("feature", data, penalties=0.1)._fitted
    first, again, other = (assign_folds(fitted.request.source, fitted.panel, 7, seed) for seed in (1, 1, 2))
    assert np.ptp(np.bincount(first)) <= 1
    assert np.ptp(np.bincount(first[data.cause > 0])) <= 1
    assert (first == again).all()
    assert (first != other).any()


def test_the_true_features_are_selected_from_more_features_than_subjects():
    data = panel(subjects=200, features=250, alpha=[0.7, -0.7])
    fit = lm.penalized_cox("value(feature, lag=1) + age", data, folds=5, n_penalties=20, min_ratio=0.1)
    assert set(fit.selected()[:2]) == {"f0000", "f0001"}
    assert len(fit.selected("1se")) <= len(fit.selected()) < 30
    cv = fit.cv.set_index("penalty")
    best = cv["deviance"].idxmin()
    assert fit.penalty() == best
    assert fit.penalty("1se") == cv.index[cv["deviance"] <= cv.loc[best, ["deviance", "std_error"]].sum()].max()
    assert fit.coefficients["estimate"].equals(fit.coefficient_path[best])
    assert "value(f0001, lag=1)" in fit.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": False}, "id="),
        ({"id": "id", "folds": "start"}, "one label"),
        ({"id": "id", "folds": 500}, "more than the 100"),
    ],
)
def test_folds_never_split_a_subject(options, message):
    fit = lm.penalized_cox("Surv(start, stop, event) ~ f0000 + f0001", rows_of(panel()), **options)
    with pytest.raises(lm.LagmarkError, match=message):
        fit.penalty("best")


def test_figures_show_the_path_and_the_choice():
    data = panel(features=12)
    data = data.with_features(["_$x^$", *data.features[1:]], data.read_features(data.features))
    fit = lm.penalized_cox("feature + age", data, folds=3, n_penalties=12)
    path, curve = fit.plot_path(labels=2), fit.plot_cv()
    assert path.axes[0].get_legend().get_texts()[0].get_text() == r"_\$x^\$"
    deviance, best, _ = curve.axes[0].lines
    np.testing.assert_allclose(deviance.get_ydata(), fit.cv["deviance"])
    assert best.get_xdata()[0] == fit.penalty()
    for figure in (path, curve, lm.penalized_cox("feature", data, penalties=10).plot_path()):
        figure.savefig(io.BytesIO())
    assert "12 penalised terms" in repr(fit)


def test_late_first_results_do_not_derail_the_folds():
    fit = lm.penalized_cox("area(log(feature)) + age", lm.datasets.pbcseq(), n_penalties=12, folds=5)
    assert fit.cv["deviance"].max() < 1.1 * fit.cv["deviance"][0]
    assert fit.selected("1se")[0] == "bili"
    assert fit.path["n_selected"].max() == 7
