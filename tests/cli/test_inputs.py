"""Studies in other shapes give the plain study's fit."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm


@pytest.fixture
def gives_plain_fit(cli, cohort):
    def check(options, formula="f0000 + age"):
        found = cli(f"cox '{formula}' {options} --json").json
        estimates = [row["estimate"] for row in found["coefficients"]]
        assert estimates == pytest.approx(lm.cox("f0000 + age", cohort).coefficients["estimate"].tolist())

    return check


@pytest.fixture
def keyed(study):
    """The assays by sample name, with their sample sheet in sheet.csv."""
    assays = study[1].set_axis(pd.Index([f"S{row}" for row in study[1].index], name="SampleID"))
    assays[["id", "time"]].iloc[::-1].to_csv("sheet.csv")
    return assays.drop(columns=["id", "time"])


def test_adam_tables_with_several_endpoints(study, gives_plain_fit):
    subjects, assays = study
    survival = subjects.assign(PARAMCD="OS", CNSR=1 - subjects["event"]).drop(columns="event")
    pd.concat([survival.assign(PARAMCD="PFS", exit=1.0), survival]).to_csv("s.csv", index=False)
    assays.melt(["id", "time"], var_name="PARAMCD", value_name="AVAL").to_csv("a.csv", index=False)
    gives_plain_fit(
        "DATA --subjects-where PARAMCD=OS --event CNSR --event-values 0 "
        "--shape long --feature-column PARAMCD --value-column AVAL"
    )


def test_a_matrix_with_a_sample_sheet(keyed, gives_plain_fit):
    keyed.T.rename_axis("name").to_csv("a.csv")
    gives_plain_fit("DATA --shape matrix --samples sheet.csv --key SampleID")


def test_an_olink_export(keyed, gives_plain_fit):
    export = keyed.reset_index().melt("SampleID", var_name="OlinkID", value_name="NPX")
    export.assign(Assay="P" + export["OlinkID"]).to_csv("a.csv", sep=";", index=False)
    gives_plain_fit("DATA --shape olink --manifest sheet.csv")


def test_a_layer_of_anndata(study, gives_plain_fit):
    anndata = pytest.importorskip("anndata")
    assays = study[1].rename(index=str)
    values = assays[["f0000"]].to_numpy()
    data = anndata.AnnData(0 * values, assays[["id", "time"]], pd.DataFrame(index=["f0000"]), layers={"npx": values})
    data.write_h5ad("a.h5ad")
    gives_plain_fit("--subjects s.csv --assays a.h5ad --shape anndata --layer npx")


def test_two_sheets_of_one_workbook(study, gives_plain_fit):
    with pd.ExcelWriter("study.xlsx") as workbook:
        study[0].to_excel(workbook, sheet_name="People", index=False)
        study[1].to_excel(workbook, sheet_name="2021", index=False)
    gives_plain_fit("--subjects study.xlsx --subjects-sheet people --assays study.xlsx --assays-sheet 2021")


def test_one_table_with_a_row_a_visit(study, gives_plain_fit):
    study[1].merge(study[0]).rename(columns={"time": "when"}).to_csv("visits.csv", index=False)
    gives_plain_fit("--subjects visits.csv --time when")


def test_ids_keep_their_spelling_under_reading_options(study, gives_plain_fit):
    for table, name in zip(study, ("s.csv", "a.csv"), strict=True):
        table.assign(id="1." + table["id"].astype(str)).rename(columns={"id": "who"}).to_csv(name, index=False)
    gives_plain_fit("DATA --id who --subjects-decimal . --assays-skip 0")


def test_a_tab_can_be_named_and_options_spelt_as_in_python(study, gives_plain_fit):
    study[1].to_csv("a.csv", sep="\t", index=False)
    gives_plain_fit("DATA --assays_separator tab")


def test_a_name_with_a_comma_is_quoted_in_a_list(study, gives_plain_fit):
    study[1].rename(columns={"f0000": "1,5-AG"}).to_csv("a.csv", index=False)
    gives_plain_fit("""DATA --features '"1,5-AG"' """, "value(feature) + age")


def test_competing_causes(cli, study):
    outcome = np.where(study[0]["event"] == 1, np.array(["mi", "cancer", "other"])[study[0]["id"] % 3], "alive")
    subjects = study[0].assign(event=outcome)
    subjects.to_csv("s.csv", index=False)
    cohort = lm.Cohort(subjects, study[1], event_values={"heart": "mi", "death": ["cancer", "other"]})
    found = cli("cox f0000 DATA --event-values heart=mi,death=cancer,other --json").json
    expected = lm.cox("f0000", cohort).coefficients["estimate"].to_dict()
    assert {row["term"]: row["estimate"] for row in found["coefficients"]} == pytest.approx(expected)


def test_messages_name_the_option_that_mends_the_input(cli, study):
    study[1].assign(f0000=study[1]["f0000"].mask(study[1].index == 3)).to_csv("a.csv", na_rep="NDEF", index=False)
    assert "--missing" in cli("cox f0000 DATA", code=2).err
    cli("cox f0000 DATA --missing NDEF")


def test_a_missing_code_is_settled_either_way(cli, study):
    study[1].assign(f0000=study[1]["f0000"].mask(study[1].index % 40 == 3, -999)).to_csv("a.csv", index=False)
    assert "--missing 'f0000=-999'" in cli("cox f0000 DATA", code=3).err
    cli("intervals DATA --missing f0000= --out rows.csv")
    for data, formula in (("DATA", "f0000"), ("--table rows.csv", "'Surv(start, stop, event) ~ f0000'")):
        cli(f"cox {formula} {data}", code=3)
        every, own, true = (
            cli(f"cox {formula} {data} --missing {marks} --json").json["coefficients"][0]["estimate"]
            for marks in ("-999", "NDEF,f0000=-999", "f0000=")
        )
        assert every == own > 0.3 > true


def test_units_are_settled(cli, study, gives_plain_fit):
    units = np.where(study[1]["id"] % 2, "mEq/L", "mmol/L")
    study[1].assign(time=study[1]["time"] * 12, f0000_unit=units).to_csv("a.csv", index=False)
    assert "--sample-time-unit" in cli("cox f0000 DATA", code=2).err
    assert "--same-units" in cli("cox f0000 DATA --time-unit years --sample-time-unit months", code=3).err
    gives_plain_fit("DATA --time-unit years --sample-time-unit months --same-units f0000")


def test_a_ready_made_table_s_id(cli, cohort):
    pd.concat([cohort.start_stop()] * 2).to_csv("rows.csv", index=False)
    assert "--id ''" in cli("cox 'Surv(start, stop, event) ~ f0000' --table rows.csv", code=2).err
    cli("cox 'Surv(start, stop, event) ~ f0000' --table rows.csv --id ''")


def test_a_folder_of_parquet_files(cli, study, gives_plain_fit):
    study[1].assign(part=study[1]["id"] % 2).to_parquet("assays", partition_cols=["part"])
    gives_plain_fit("--subjects s.csv --assays assays --out fit")
    study[1][:5].assign(part=0, time=0.01).to_parquet("assays", partition_cols=["part"])
    assert "is not the file that it used" in cli("run fit/analysis.toml --duplicates mean").err
