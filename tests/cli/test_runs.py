"""Exit codes, earlier results, analysis files and help."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lagmark as lm
from lagmark.cli.app import program
from lagmark.cohort.fingerprints import content_hash

SCAN = "scan 'value(feature) + age' DATA --out hits --no-report"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cox f000 DATA", "Did you mean"),
        ("cox f0000", "--subjects"),
        ("cox f0000 --subjects absent.csv", "absent.csv"),
        ("cox f0000 DATA --ties exact", "efron"),
        ("cox f0000 DATA --key sample", "--key cannot be used with --shape wide"),
        ("cox f0000 DATA --shape matrix", "needs --samples, --key"),
        ("cox f0000 DATA --samples-sheet x", "without --samples"),
        ("cox f0000 DATA --subjects-where OS", "NAME=VALUE"),
        ("cox f0000 DATA --out s.csv", "takes a folder"),
        ("cox f0000 DATA --include-ids", "no report"),
        ("cox f0000 DATA --features ''", "empty"),
        ("cox 'Surv(exit, event) ~ age' DATA", "--assays cannot be used with a ready-made table"),
        ("scan 'value(feature)' DATA --knots 1", "--knots cannot be used with --model cox"),
        ("scan 'value(feature)' DATA --model joint --ties efron", "--ties cannot be used with --model joint"),
        ("audit DATA --lag 1", "--table"),
        ("audit DATA --ranges age=3", "LOW:HIGH"),
        ("accuracy DATA --landmark 1 --within 1", "--formula"),
        ("predict s.csv DATA --landmark 1 --within 1", "s.csv"),
        ("simulate", "--out"),
        ("cox f0000 + age DATA", "whole formula in quotes"),
        ("cox f0000 DATA --lag 1", "go in the formula"),
        ("cox f0000 DATA --out fit.xlsx", "takes a folder"),
        ("cox f0000 DATA --out fit --save s.csv/model", "not a folder"),
        ("cox f0000 DATA --gap 1", "does not write lag-support"),
        ("cox f0000 DATA --plot --out o", "has a picture"),
        ("cox f0000 DATA --top 3", "without --hits"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(cli, line, message):
    assert message in cli(line, code=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "s.csv"]


def test_data_that_cannot_support_the_model_have_their_own_code(cli, study):
    study[0].assign(twin=study[0]["age"]).to_csv("s.csv", index=False)
    assert "twin" in cli("cox 'age + twin' DATA --json", code=3).json["error"]
    assert cli("cox f0000 DATA --max-iter 1 --json", code=3).json["converged"] is False


def test_json_is_alone_on_standard_output_and_has_null_for_no_number(cli, study):
    study[1].assign(f0001=1.0).to_csv("a.csv", index=False)
    outcome = cli(f"{SCAN} --json")
    assert [row["p_value"] is None for row in outcome.json["scan"]] == [False, True, False]
    assert "scanning" in outcome.err
    assert cli(f"{SCAN} --json --quiet").err == ""
    assert "--nonsense" in cli("cox f0000 --nonsense --json", code=2).json["error"]


def test_earlier_results_stay_unless_asked(cli):
    cli("cox f0000 DATA --out fit --no-report --save model.lagmark")
    before = Path("fit/coefficients.csv").read_bytes()
    assert "--overwrite" in cli("cox age DATA --out fit", code=4).err
    cli("cox age DATA --save model.lagmark", code=4)
    cli("cox age DATA --out fit --overwrite --residuals nonsense", code=2)
    assert Path("fit/coefficients.csv").read_bytes() == before
    cli("cox age DATA --out fit --no-report --overwrite")
    assert pd.read_csv("fit/coefficients.csv")["term"].tolist() == ["age"]


def test_overwriting_leaves_no_report_of_an_earlier_fit(cli):
    cli("cox f0000 DATA --out fit")
    cli("cox age DATA --out fit --no-report --overwrite")
    assert not Path("fit/report.html").exists()


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_overwriting_removes_the_earlier_run_s_files_and_no_others(cli):
    cli("cox f0000 DATA --out fit --no-report --write ph-test,vcov --plot --save fit/first.lagmark")
    Path("fit/notes.csv").write_text("mine")
    cli("intervals DATA --out fit --overwrite")
    cli("cox 'Surv(start, stop, event) ~ age' --table fit/intervals.csv --out fit --no-report --overwrite")
    left = {path.name for path in contents("fit")}
    assert left == {"analysis.toml", "coefficients.csv", "first.lagmark", "intervals.csv", "notes.csv"}


def test_a_record_cannot_remove_a_file_outside_its_folder(cli):
    Path("fit").mkdir()
    Path("mine.txt").write_text("mine")
    Path("fit/analysis.toml").write_text(f"[provenance]\nfiles = ['../mine.txt', '{Path('mine.txt').resolve()}', '..']")
    cli("cox age DATA --out fit --no-report --overwrite")
    assert Path("mine.txt").exists()


@pytest.mark.parametrize(("failure", "code"), [(OSError(errno.ENOSPC, "No space"), 2), (KeyboardInterrupt(), 130)])
def test_a_failure_at_any_step_of_overwriting_leaves_all_the_old_results(cli, monkeypatch, failure, code):
    cli("cox f0000 DATA --out fit --no-report --write vcov --save fit/model.lagmark")
    before, replace = contents("fit"), Path.replace
    for failing in range(12):  # Four files are written, four old ones moved aside, and the four new ones moved in.
        calls = iter(range(100))

        def unreliable(path, target, calls=calls, failing=failing):
            if next(calls) == failing:
                raise failure
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", unreliable)
            cli("cox age DATA --out fit --no-report --write tests --save fit/model.lagmark --overwrite", code=code)
        assert contents("fit") == before


def test_a_failed_scan_keeps_the_earlier_scan_s_checkpoint(cli):
    cli(SCAN)
    before = contents("hits")
    Path("hits/report.html").mkdir()
    cli("scan 'value(feature)' DATA --out hits --overwrite", code=2)
    assert before.items() <= contents("hits").items()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow only Unicode names.")
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx", "dta"])
def test_file_names_need_not_be_utf8(cli, study, suffix):
    name = os.fsdecode(b"caf\xe9")
    if suffix == "dta":
        pytest.importorskip("pyreadstat")
    writer = {"parquet": "to_parquet", "xlsx": "to_excel", "dta": "to_stata"}.get(suffix, "to_csv")
    getattr(study[1], writer)(f"plain.{suffix}", **{"write_index" if suffix == "dta" else "index": False})
    Path(f"plain.{suffix}").rename(f"{name}.{suffix}")
    cli(f"cox f0000 --subjects s.csv --assays {name}.{suffix} --out {name} --save {name}.lagmark --no-report")
    cli(f"run {name}/analysis.toml --out again")
    cli(f"predict {name}.lagmark DATA --landmark 1 --within 1 --out {name}/{name}.parquet")
    assert Path("again/coefficients.csv").read_bytes() == Path(name, "coefficients.csv").read_bytes()


def test_an_input_is_never_replaced(cli):
    before = Path("a.csv").read_bytes()
    cli("intervals DATA --out a.csv --overwrite", code=4)
    cli("cox age DATA --save a.csv --overwrite", code=4)
    assert Path("a.csv").read_bytes() == before


def test_the_same_scan_resumes_and_another_is_refused(cli, study, monkeypatch):
    cli(SCAN)
    table = Path("hits/scan.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr("lagmark.models.cox.scan.scanner.CoxScanner.fit_block")
        cli(SCAN)
        for name in ("scan.csv", "analysis.toml"):  # as after a scan that was stopped before its last step
            Path("hits", name).unlink()
        cli(f"{SCAN} --ties breslow", code=4)
        cli(f"{SCAN} --overwrite")
    assert Path("hits/scan.csv").read_bytes() == table
    study[1].head(500).to_csv("a.csv", index=False)
    cli(SCAN, code=4)
    cli(f"{SCAN} --overwrite")
    assert Path("hits/scan.csv").read_bytes() != table
    cli(SCAN)


def test_a_format_1_scan_resumes_with_the_option_that_its_refusal_names(cli, monkeypatch):
    command = "scan 'value(feature) + age' DATA --model joint --out hits --no-report"
    cli(command)
    (folder,) = Path("hits/checkpoint").iterdir()
    manifest = json.loads((folder / "scan.json").read_text())
    old = {key: manifest[key] for key in ("model", "formula", "data", "features")}
    shutil.rmtree("hits")
    folder.mkdir(parents=True)
    (folder / "scan.json").write_text(
        json.dumps({"format version": "1", "lags": "[0.0]", "options": content_hash(["{}"]), **old})
    )
    assert "markers='feature ~ time + (time | id)'" in cli(command, code=2).err
    cli(f"{command} --markers 'feature ~ time + (time | id)'")
    assert list(Path("hits/checkpoint").iterdir()) == [folder]
    np.testing.assert_allclose(lm.load("hits")["estimate"], pd.read_csv("hits/scan.csv")["estimate"])
    cli(f"{command} --overwrite")
    assert json.loads((folder / "scan.json").read_text())["format version"] == "2"


def test_an_interruption_has_no_traceback(cli, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("lagmark.api.scan.run_scan", interrupt)
    assert "interrupted" in cli(SCAN, code=130).err


def test_a_run_records_what_repeats_it_after_a_move(cli, tmp_path):
    formula = "value(f0000, lag=1, early=zero) + age"
    cli(f"cox '{formula}' DATA --ties breslow --no-invariant --event-values 1 --risk-set 2,3 --no-report --out fit")
    record = tomllib.loads(Path("fit/analysis.toml").read_text(encoding="utf-8"))
    assert record["provenance"]["sha256"]["assays"] == hashlib.sha256(Path("a.csv").read_bytes()).hexdigest()
    assert record["provenance"]["versions"]["lagmark"] == lm.__version__
    Path("moved").mkdir()
    for name in ("s.csv", "a.csv", "fit"):
        shutil.move(name, tmp_path / "moved")
    assert "warning" not in cli("run moved/fit/analysis.toml --out moved/again").err
    for name in ("coefficients.csv", "risk_set.csv", "analysis.toml"):
        assert Path("moved/again", name).read_bytes() == Path("moved/fit", name).read_bytes()


def test_a_changed_input_is_pointed_out(cli, study):
    cli("cox age DATA --no-report --out fit")
    study[0].head(150).to_csv("s.csv", index=False)
    assert "s.csv is not the file that it used" in cli("run fit/analysis.toml").err


def test_a_written_analysis_takes_tables_and_lists_and_yields_to_options(cli, study):
    study[1].rename(columns={"f0000": "1,5-AG"}).to_csv("a.csv", index=False)
    Path("plan.toml").write_text(
        'command = "scan"\nformula = "value(feature)"\nsubjects = "s.csv"\nassays = "a.csv"\nfeatures = ["1,5-AG"]\n'
        'time-unit = "years"\nlags = [0, "6mo"]\nevent_values = {death = [1]}\nsubjects_where = {sex = 1}\n'
    )
    rows = cli("run plan.toml --json").json["scan"]
    assert [(row["feature"], row["lag"]) for row in rows] == [("1,5-AG", 0), ("1,5-AG", 0.5)]
    assert rows[0]["n_subjects"] == study[0]["sex"].sum()
    assert [row["lag"] for row in cli("run plan.toml --json --lags 2").json["scan"]] == [2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command = cox", "not TOML"),
        ("x = " + "[" * 5000, "not TOML"),
        ('command = "cocks"', "command"),
        ('command = "cox"\ntiess = "efron"', "Did you mean 'ties'"),
        ('command = "cox"\nties = ["efron", "breslow"]', "takes one value"),
        ('command = "simulate"\nsubjects = 10.5', "not a valid integer"),
    ],
    ids=range(6),
)
def test_a_faulty_analysis_is_refused(cli, text, message):
    Path("plan.toml").write_text(text)
    assert message in cli("run plan.toml", code=2).err


@pytest.mark.parametrize("name", program.commands)
def test_every_command_s_help_has_an_example(cli, name):
    assert f"lagmark {name}" in cli(f"{name} --help").out.partition("Example")[2]


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "lagmark", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "demo" in done.stdout
    assert "numpy" not in done.stderr
