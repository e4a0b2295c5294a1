"""Each command gives what the library gives."""

from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

import lagmark as lm
from lagmark.cli.simulate import simulate
from lagmark.datasets.simulate_design import Design

FORMULA = "value(f0000, lag=1) + age"


def test_cox_with_options_and_further_tables(cli, cohort, same):
    tables = "vcov,standardised,tests,baseline-hazard,ph-test,concordance,contributions,lag-support"
    printed = cli(
        f"cox '{FORMULA}' DATA --ties breslow --cluster id --out fit --write {tables} --residuals martingale,dfbeta "
        "--risk-set 2,6 --hazard-ratio 1 2 0.1 --functional-form bmi"
    )
    fit = lm.cox(FORMULA, cohort, ties="breslow", cluster="id")
    assert fit.summary() in printed.out
    assert list(pd.read_csv("fit/coefficients.csv")["term"]) == list(fit.coefficients.index)
    same("fit/coefficients.csv", fit.coefficients)
    same("fit/ph_test.csv", fit.ph_test())
    same("fit/residuals_dfbeta.csv", fit.residuals("dfbeta"))
    same("fit/risk_set.csv", pd.concat([fit.risk_set(2), fit.risk_set(6)]))
    same("fit/hazard_ratio.csv", fit.hazard_ratio(1, 2, time=0.1))
    same("fit/functional_form.csv", fit.functional_form("bmi"))
    same("fit/lag_support.csv", fit.lag_support().table)
    assert Path("fit/report.html").exists()


def test_options_adjust_the_further_tables_and_their_pictures(cli, cohort, same):
    cli(
        f"cox '{FORMULA}' DATA --out o --no-report --write ph-test,baseline-hazard,lag-support --plot --centered "
        "--transform log --gap 0.5 --both-rules --residuals martingale --by row --functional-form bmi"
    )
    fit = lm.cox(FORMULA, cohort)
    same("o/ph_test.csv", fit.ph_test("log"))
    same("o/baseline_hazard.csv", fit.baseline_hazard(centered=True))
    same("o/lag_support_refits.csv", fit.lag_support(gap=0.5, rules=True).refits)
    same("o/residuals_martingale.csv", fit.residuals(by="row").to_frame())
    drawn = {path.stem for path in Path("o").glob("*.png")}
    assert drawn == {"ph_test", "baseline_hazard", "lag_support", "functional_form"}
    cli(f"joint '{FORMULA}' DATA --out j --no-report --write trajectories,survival-check --ids 3,5 --plot")
    assert set(pd.read_csv("j/trajectories.csv")["id"]) == {3, 5}
    assert {path.stem for path in Path("j").glob("*.png")} == {"trajectories", "survival_check"}


def test_a_scan_s_strongest_features_are_fitted_together(cli, study):
    study[1].rename(columns={"f0000": "=A1"}).to_csv("a.csv", index=False)
    cli("scan 'value(feature)' DATA --lags 0,1 --out hits --no-report")
    cohort = lm.Cohort("s.csv", "a.csv")
    expected = lm.cox("value(feature)", cohort, features=lm.scan("value(feature)", cohort, lags=[0, 1]).top(2))
    found = cli("cox 'value(feature)' DATA --hits hits/scan.csv --top 2 --json").json
    assert [row["term"] for row in found["coefficients"]] == list(expected.coefficients.index)


def test_cox_curves(cli, cohort, same):
    formula = "weighted(f0000, window=2, df=2) + age + age:time"
    cli(f"cox '{formula}' DATA --out curves --write weight-curve,coefficient-curve")
    same("curves/weight_curve.csv", lm.cox(formula, cohort).weight_curve())
    same("curves/coefficient_curve.csv", lm.cox(formula, cohort).coefficient_curve())
    Path("paths.csv").write_text("f0000,age\n0,50\n1,60\n")
    cli("cox 'f0000 + age' DATA --out survival --survival-curve paths.csv --no-report")
    same("survival/survival_curve.csv", lm.cox("f0000 + age", cohort).survival_curve("paths.csv"))
    assert not Path("survival/report.html").exists()


def test_cox_only_evaluates_at_given_values(cli, cohort):
    found = cli("cox 'f0000 + age' DATA --init 0.3,-0.01 --max-iter 0 --json").json
    assert found["loglik"] == pytest.approx(lm.cox("f0000 + age", cohort, init=[0.3, -0.01], max_iter=0).loglik)


def test_joint_with_options_and_further_tables(cli, cohort, same):
    tables = "parameters,baseline-hazard,survival-check,trajectories,random-effects,lag-support"
    marker = "f0000 ~ ns(time, df=2) + sex + (time | id)"
    cli(
        f"joint '{FORMULA}' DATA --markers '{marker}' --baseline-hazard piecewise --knots 3,6 --washout 0.1 --robust "
        f"--out fit --write {tables} --residuals subject,marginal,martingale,cox_snell --hazard-ratio 1 2 0.1"
    )
    fit = lm.joint(FORMULA, cohort, markers=marker, baseline_hazard="piecewise", knots=[3, 6], washout=0.1, robust=True)
    same("fit/coefficients.csv", fit.coefficients)
    same("fit/parameters.csv", fit.parameters)
    same("fit/random_effects.csv", fit.random_effects())


@pytest.mark.parametrize("option", ["--table", "--subjects"])
def test_intervals_feed_a_ready_made_fit(cli, cohort, same, option):
    cli("intervals f0000 DATA --lag 1 --out rows.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("rows.parquet"), cohort.start_stop(["f0000"], lag=1))
    cli(f"cox 'Surv(start, stop, event) ~ f0000 + age' {option} rows.parquet --id id --out fit")
    same("fit/coefficients.csv", lm.cox(FORMULA, cohort).coefficients)


def test_scan(cli, cohort, same):
    cli("scan 'value(feature) + age' DATA --lags 0,1 --adjust bonferroni --features f0002,f0000 --ties breslow --out o")
    options = {"lags": [0, 1], "adjust": "bonferroni", "features": ["f0002", "f0000"], "ties": "breslow"}
    hits = lm.scan("value(feature) + age", cohort, **options)
    same("o/scan.csv", hits.table)
    same("o/best_lags.csv", hits.by_feature)


def test_joint_scan(cli, cohort, same):
    cli("scan 'value(feature)' DATA --model joint --baseline-hazard weibull --n-jobs 1 --out o")
    same("o/scan.csv", lm.scan("value(feature)", cohort, model="joint", baseline_hazard="weibull").table)


def test_scan_on_a_cluster(cli, cohort, same):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        cli(f"scan 'value(feature)' DATA --scheduler {cluster.scheduler_address} --out o --no-report")
        assert cluster.workers[0].state.executed_count > 0
    same("o/scan.csv", lm.scan("value(feature)", cohort).table)


def test_penalized(cli, cohort, same):
    cli("penalized 'value(feature) + age' DATA --l1-ratio 0.5 --n-penalties 8 --folds 3 --penalty 1se --out o")
    fit = lm.penalized_cox("value(feature) + age", cohort, l1_ratio=0.5, n_penalties=8, folds=3)
    same("o/coefficients.csv", fit.at("1se"))
    same("o/path.csv", fit.cv)


def test_lag_profile(cli, cohort, same):
    found = cli("lag-profile 'value(f0000) + age' DATA --lags 0,1,2 --out o --json").json
    profile = lm.joint("value(f0000) + age", cohort).lag_profile([0, 1, 2])
    same("o/lag_profile.csv", profile.table)
    assert found["interval"] == pytest.approx(list(profile.interval))
    assert "Lag profile" in Path("o/report.html").read_text(encoding="utf-8")


def test_compare_formulas_or_saved_models(cli, cohort, same):
    fits = [lm.cox(formula, cohort) for formula in ("f0000", "f0000 + age")]
    cli("compare f0000 'f0000 + age' DATA --model cox --out fitted")
    same("fitted/comparison.csv", lm.compare(*fits))
    cli(f"compare --saved {fits[0].save('a.lagmark').name} --saved {fits[1].save('b.lagmark').name} --out saved")
    cli("run saved/analysis.toml --out again")
    same("again/comparison.csv", lm.compare(*fits))


def test_a_saved_model_predicts_for_subjects_with_no_outcome(cli, study, cohort, same):
    cli(f"joint '{FORMULA}' DATA --save model.lagmark")
    study[0].drop(columns=["exit", "event"]).to_csv("s.csv", index=False)
    cli("predict model.lagmark DATA --landmark 2 --within 1,3 --forecast --plot 5 --out o")
    fit, new = lm.joint(FORMULA, cohort), lm.Cohort("s.csv", "a.csv", exit=None, event=None)
    same("o/predictions.csv", fit.predict(new, landmark=2, within=[1, 3]))
    same("o/forecast.csv", fit.forecast(new, landmark=2, within=[1, 3]))
    assert Path("o/prediction.png").read_bytes().startswith(b"\x89PNG")


def test_accuracy_of_a_saved_landmark_model(cli, cohort, same):
    cli("landmark 'f0000 + age' DATA --landmark 2 --save model.lagmark --out fit")
    cli("accuracy model.lagmark DATA --landmark 2 --within 4 --out o")
    same("o/accuracy.csv", lm.landmark_cox("f0000 + age", cohort, 2).accuracy(cohort, 2, 4).table)


@pytest.mark.parametrize("model", ["cox", "landmark"])
def test_cross_validated_accuracy_compares_formulas(cli, cohort, same, model):
    cli(f"accuracy --formula age --formula f0000 --model {model} DATA --landmark 2 --within 4 --folds 3 --out o")
    fit = lm.cox if model == "cox" else lambda formula, data: lm.landmark_cox(formula, data, 2, 4)
    first, second = (fit(formula, cohort).accuracy(cohort, 2, 4, folds=3) for formula in ("age", "f0000"))
    same("o/comparison.csv", second.compare(first))


def test_audit_of_a_cohort(cli, study):
    found = cli("audit DATA --ranges age=:70 --out o --json", code=5).json
    (finding,) = (each for each in found["audit"] if each["check"] == "implausible values")
    assert finding["rows"] == list(study[0].index[study[0]["age"] > 70])
    assert pd.read_csv("o/audit.csv")["check"].tolist() == [each["check"] for each in found["audit"]]


def test_audit_fails_on_intervals_that_use_the_future(cli, cohort):
    rows = cohort.start_stop(["f0000"]).rename(columns={"start": "from", "f0000": "marker"})
    line = "audit --table rows.csv --start from --markers marker=f0000 DATA"
    rows.to_csv("rows.csv", index=False)
    cli(line)
    rows.assign(marker=rows.groupby("id")["marker"].transform("last")).to_csv("rows.csv", index=False)
    assert "future" in cli(line, code=5).out


def test_simulate_writes_the_library_s_cohort_and_offers_all_its_options(cli, same):
    cli("simulate --subjects 50 --alpha 0.5,-0.2 --lag 2 --seed 9 --out study")
    subjects, assays = lm.datasets.simulate_tables(50, alpha=[0.5, -0.2], lag=2, seed=9)
    same("study/subjects.csv", subjects)
    same("study/assays.csv", assays)
    assert pd.read_csv("study/truth.csv").iloc[1].tolist() == ["value(f0001, lag=2)", -0.2]
    assert {field.name for field in fields(Design)} <= {parameter.name for parameter in simulate.params}


def test_demo_can_be_repeated(cli):
    cli("demo")
    printed = cli("demo").out
    assert all(heading in printed for heading in ("Cox, lag 0", "Cox, lag 1", "joint, lag 0", "joint, lag 1"))
    expected = lm.cox("log(bili) + trt + age", lm.datasets.pbcseq()).coefficients["hazard_ratio"].iloc[0]
    assert f"{expected:.2f} (" in printed
    assert "Joint model" in Path("lagmark-demo/report.html").read_text(encoding="utf-8")
