"""ADaM's and Olink's own conventions."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

SUBJECTS = pd.DataFrame({"id": [1], "exit": 9, "event": 1})


def adlb(rule="half", **columns):
    table = pd.DataFrame({"id": 1, "time": [0, 1, 2], "PARAMCD": "CRP", "LBSTRESC": ["0.8", "4", "<0.5"]} | columns)
    return lm.Cohort(SUBJECTS, lm.assays.long(table, feature="PARAMCD", value="AVAL"), detection_limit=rule)


@pytest.mark.parametrize("scale", [np.positive, np.log10, np.log, np.log2, lambda x: 88.4 * x])
@pytest.mark.parametrize("digits", [2, 12])
def test_a_limit_takes_the_scale_of_the_analysis_values(scale, digits):
    found = adlb(AVAL=scale(np.array([0.8, 4, np.nan])).round(digits)).assay_column("CRP")
    assert found[2] == pytest.approx(scale(0.25))


@pytest.mark.parametrize(
    ("rule", "columns"),
    [
        ("half", {"AVAL": np.sqrt([0.8, 4, np.nan])}),
        ("zero", {"AVAL": np.log([0.8, 4, np.nan])}),
        ("half", {"AVAL": [0.1, 0.6, None], "LBSTRESC": [None, None, "<0.5"], "PARAMCD": "LOGCRP"}),
    ],
)
def test_a_limit_with_no_value_on_that_scale_is_refused(rule, columns):
    with pytest.raises(lm.LagmarkError, match=r"not on the scale of 'LBSTRESC'.*detection_limit='missing'"):
        adlb(rule, **columns)
    cohort = adlb("missing", **columns)
    assert np.isnan(cohort.read_features(cohort.features)[0, 2])


def test_derived_rows_are_left_out_and_counted():
    cohort = adlb(None, time=[0, 0, 2], AVAL=[0.8, 2.4, None], DTYPE=[None, "AVERAGE", "LOCF"])
    assert cohort.assay_column("CRP").tolist() == [0.8]
    assert "Left out: 2 results, derived from others (DTYPE)" in repr(cohort)
    wide = lm.Cohort(SUBJECTS, pd.DataFrame({"id": 1, "time": 0, "AVAL": [1, 2], "DTYPE": ["", "LOCF"]}))
    assert (wide.assay_column("AVAL").tolist(), wide.left_out[0].count) == ([1], 1)
    assert len(adlb(AVAL=[0.8, 4, None], DTYPE="AVERAGE").samples) == 3


def olink(value="NPX", rule="half", **columns):
    export = pd.DataFrame({"SampleID": ["a", "b", "c"], "OlinkID": "OID1", "NPX": [0.5, 2.0, 3.0]} | columns)
    manifest = pd.DataFrame({"SampleID": ["a", "b", "c"], "id": 1, "time": [0, 1, 2]})
    return lm.Cohort(SUBJECTS, lm.assays.olink(export, manifest, value=value), detection_limit=rule)


@pytest.mark.parametrize("name", ["LOD", "Plate_LOD", "PlateLOD", "Plate LOD", "MaxLOD", "LODNPX"])
def test_olink_s_names_for_the_limit(name):
    assert olink(**{name: 1.0}).assay_column("OID1").tolist() == [0, 2, 3]
    assert olink(rule=None, **{name: 1.0}).notes[0].startswith("1 Olink results below the limit")


def test_each_olink_result_is_compared_with_the_limit_on_its_own_scale():
    normalised = {"PCNormalizedNPX": [-3.5, -2, -1], "LOD": 1.0}
    for own in ({}, {"PCNormalizedLOD": -3.0}):
        assert olink("PCNormalizedNPX", **normalised, **own).assay_column("OID1").tolist() == [-4, -2, -1]
    quantified = {"QuantifiedValue": [3.0, 20, 40], "LOD": 1.0}
    assert olink("QuantifiedValue", **quantified, LODQuant=8.0).assay_column("OID1").tolist() == [4, 20, 40]
    with pytest.raises(lm.LagmarkError, match="needs a column 'LODQuant'"):
        olink("QuantifiedValue", **quantified)


@pytest.mark.parametrize("name", ["SampleQC", "QC_Warning"])
def test_olink_s_failed_results_are_left_out_and_counted(name):
    cohort = olink(rule=None, **{name: ["FAIL", "WARN", "PASS"]})
    np.testing.assert_array_equal(cohort.assay_column("OID1"), [np.nan, 2, 3])
    assert "Left out: 1 results, failed Olink's quality control" in repr(cohort)
    assert "1 Olink results with a quality warning are used." in cohort.notes


def test_olink_s_wide_workbook_asks_for_the_long_export(tmp_path):
    rows = [["Study"], ["NPX data"], ["Panel", "Olink CVD", "Olink CVD"], ["Assay", "IL6", "TNF"]]
    rows += [["Uniprot ID", "P05231", "P01375"], ["OlinkID", "OID00001", "OID00002"], [], ["a", 1.5, 2.5]]
    pd.DataFrame(rows).to_excel(tmp_path / "npx.xlsx", header=False, index=False)
    with pytest.raises(lm.LagmarkError, match=r"wide layout.*long format"):
        lm.Cohort(SUBJECTS, lm.assays.olink(tmp_path / "npx.xlsx", pd.DataFrame({"SampleID": ["a"]})))
