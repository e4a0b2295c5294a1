from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lagmark as lm

NAMES = ["IL-6", "5'-NT", "10000-28", "a.b", "=SUM(A1)"]
SUBJECTS = pd.DataFrame({"id": ["007", "7", "8"], "exit": 9, "event": [1, 0, 1]})
SHEET = pd.DataFrame({"sample": [f"S#{n}" for n in range(6)], "id": ["007", "7", "8"] * 2, "time": [0, 0, 0, 2, 3, 4]})
SHEET["plate"] = list("aabbcc")
VALUES = np.random.default_rng(1).normal(size=(6, 5)).round(4)
VALUES[2, 1] = np.nan
WIDE = pd.concat([SHEET, pd.DataFrame(VALUES, columns=NAMES)], axis=1)
LONG = WIDE.melt(list(SHEET), var_name="feature").dropna()
MATRIX = pd.DataFrame(VALUES.T, index=NAMES, columns=SHEET["sample"].tolist()).iloc[:, ::-1]
ORDER = [0, 3, 1, 4, 2, 5]


def assert_is_the_panel(assays):
    cohort = lm.Cohort(SUBJECTS, assays)
    assert cohort.features == NAMES
    assert cohort.samples.time.tolist() == [0, 2, 0, 3, 0, 4]
    assert cohort.assay_column("plate").tolist() == list("abacbc")
    blocks = [[0, 1, 2, 3, 4], [3, 0, 3], [1, 2]] * 4
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda block: cohort.read_features([NAMES[place] for place in block]), blocks))
    for block, values in zip(blocks, found, strict=True):
        np.testing.assert_array_equal(values, VALUES[ORDER].T[block])
        assert values.flags.c_contiguous
    return cohort


def saved(frame, path, index=False):
    frame.to_parquet(path, index=index) if path.suffix == ".parquet" else frame.to_csv(path, index=index)
    return path


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("index", [False, True])
def test_wide_and_long_files(tmp_path, suffix, index):
    assert_is_the_panel(saved(WIDE.iloc[[5, 0, 1, 3, 2, 4]], tmp_path / f"wide.{suffix}", index))
    assert_is_the_panel(lm.assays.long(saved(LONG, tmp_path / f"long.{suffix}", index)))


def test_a_file_that_changes_is_refused(tmp_path):
    cohort = lm.Cohort(SUBJECTS, saved(WIDE, tmp_path / "wide.parquet"))
    saved(WIDE[:3], tmp_path / "wide.parquet")
    with pytest.raises(lm.LagmarkError, match="has changed"):
        cohort.read_features(NAMES)


def test_long_table_with_a_sheet_and_annotations():
    results = LONG[["sample", "feature", "value"]].assign(letters=LONG.feature.str.len())
    genes = pd.DataFrame({"name": ["a.b", "IL-6"], "gene": ["AB", "IL6"]})
    cohort = assert_is_the_panel(lm.assays.long(results, samples=SHEET[::-1], key="sample", annotations=genes))
    assert cohort.feature_annotations.loc["IL-6"].to_dict() == {"letters": 4, "gene": "IL6"}


def test_a_repeated_result_is_a_replicate():
    results = pd.DataFrame({"id": "7", "time": 0, "feature": ["a", "b", "a"], "value": [1, 2, 3]})
    cohort = lm.Cohort(SUBJECTS, lm.assays.long(results))
    np.testing.assert_array_equal(cohort.read_features(["a", "b"]), [[1, 3], [2, np.nan]])


@pytest.mark.parametrize("suffix", [None, "csv", "parquet"])
@pytest.mark.parametrize("layout", ["index", "column", "transposed", "transposed index"])
def test_matrix(tmp_path, suffix, layout):
    by_column = MATRIX.rename_axis("protein").reset_index()
    by_row = MATRIX.T.rename_axis("sample").reset_index()
    frame = {"index": MATRIX, "column": by_column, "transposed": by_row, "transposed index": MATRIX.T}[layout]
    source = frame if suffix is None else saved(frame, tmp_path / f"matrix.{suffix}", index="index" in layout)
    assert_is_the_panel(lm.assays.matrix(source, samples=SHEET, key="sample"))


def test_a_large_parquet_matrix_goes_through_a_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr("lagmark.assays.matrices.MOST_CELLS_IN_MEMORY", 0)
    monkeypatch.setattr("lagmark.cohort.features.CELLS_IN_A_BLOCK", 20)
    assert_is_the_panel(lm.assays.matrix(saved(MATRIX, tmp_path / "m.parquet", True), samples=SHEET, key="sample"))


def test_matrix_accounts_for_what_does_not_match():
    sheet = pd.concat([SHEET, SHEET[:1].assign(sample="lost")])
    cohort = assert_is_the_panel(lm.assays.matrix(MATRIX.assign(pool=1.5, gene=list("vwxyz")), sheet, "sample"))
    assert [(left.count, left.ids) for left in cohort.left_out] == [(1, ("pool",)), (1, ("lost",))]
    assert cohort.feature_annotations["gene"].tolist() == list("vwxyz")
    with pytest.raises(lm.LagmarkError, match=r"No id in the matrix \('X5'.*'S#0'"):
        lm.Cohort(SUBJECTS, lm.assays.matrix(MATRIX.rename(columns=lambda name: f"X{name[2:]}"), SHEET, "sample"))
    with pytest.raises(lm.LagmarkError, match="Nothing names the features"):
        lm.Cohort(SUBJECTS, lm.assays.matrix(MATRIX.reset_index(drop=True), SHEET[1:], "sample"))
    with pytest.raises(lm.LagmarkError, match="repeated in the matrix: IL-6"):
        lm.Cohort(SUBJECTS, lm.assays.matrix(MATRIX.rename(index={"a.b": "IL-6"}), SHEET, "sample"))


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata(tmp_path, store):
    anndata = pytest.importorskip("anndata")
    genes = pd.DataFrame({"gene": list("vwxyz")}, index=NAMES)
    data = anndata.AnnData(store(VALUES), SHEET.set_index("sample"), genes, layers={"twice": store(2 * VALUES)})
    data.write_h5ad(path := tmp_path / "panel.h5ad")
    for source in (data, path, anndata.read_h5ad(path, backed="r")):
        assert assert_is_the_panel(source).feature_annotations["gene"].tolist() == list("vwxyz")
    assert_is_the_panel(lm.read(path))
    twice = lm.Cohort(SUBJECTS, lm.assays.anndata(path, layer="twice"))
    np.testing.assert_array_equal(twice.read_features(NAMES), 2 * VALUES[ORDER].T)
    with pytest.raises(lm.LagmarkError, match="Did you mean 'twice'"):
        lm.Cohort(SUBJECTS, lm.assays.anndata(data, layer="twic"))


OLINK = """SampleID;OlinkID;UniProt;Assay;Panel;PlateID;QC_Warning;LOD;NPX
S#1;OID1;P05231;IL6;Inflammation;P1;PASS;1,5;2,25
S#1;OID2;P05231;IL6;Oncology;P1;PASS;1,5;0,75
S#2;OID1;P05231;IL6;Inflammation;P1;WARN;1,5;3,5
S#2;OID2;P05231;IL6;Oncology;P1;PASS;1,5;NA
CONTROL_1;OID1;P05231;IL6;Inflammation;P1;PASS;1,5;0,5
CONTROL_1;OID1;P05231;IL6;Inflammation;P2;PASS;1,5;0,25
S#1;OID1;P05231;IL6;Inflammation;P2;PASS;1,5;2,75
"""


@pytest.mark.parametrize(("rule", "low"), [(None, 0.75), ("half", 0.5), ("limit", 1.5), ("missing", np.nan)])
def test_olink(tmp_path, rule, low):
    (tmp_path / "npx.csv").write_text(OLINK)
    manifest = pd.DataFrame({"SampleID": ["S#2", "S#1"], "id": ["8", "7"], "time": 0})
    cohort = lm.Cohort(SUBJECTS, lm.assays.olink(tmp_path / "npx.csv", manifest), detection_limit=rule)
    np.testing.assert_array_equal(cohort.read_features(cohort.features), [[2.25, 2.75, 3.5], [low, np.nan, np.nan]])
    assert cohort.feature_annotations.loc["OID2", ["Assay", "Panel"]].tolist() == ["IL6", "Oncology"]
    assert cohort.assay_column("PlateID").tolist() == ["P1", "P2", "P1"]
    assert [(left.count, left.ids) for left in cohort.left_out] == [(1, ("CONTROL_1",))]
    assert "below the limit of detection" in cohort.notes[0]
    assert "quality warning" in cohort.notes[1]


def test_adam(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")

    def dates(*days):
        return (pd.Timestamp("2020-01-01") + pd.to_timedelta(list(days), "D")).date

    endpoints = {"USUBJID": ["01-1", "01-2"] * 2, "PARAMCD": ["OS", "OS", "PFS", "PFS"], "CNSR": [0, 1, 0, 0]}
    endpoints |= {"STARTDT": dates(0, 10, 0, 10), "ADT": dates(100, 210, 50, 60), "AVAL": [101, 201, 51, 51]}
    results = {"USUBJID": ["01-1", "01-1", "01-2", "01-1"], "PARAMCD": ["CRP", "NA", "CRP", "CRP"]}
    results |= {"ADT": dates(0, 0, 10, 30), "AVAL": [2.5, 140, None, 4], "AVALC": ["2.5", "140", "<0.5", "4"]}
    for name, table in {"adtte": endpoints, "adlb": results}.items():
        pyreadstat.write_xport(pd.DataFrame(table), str(tmp_path / f"{name}.xpt"))

    def cohort(where, **options):
        subjects = lm.read(tmp_path / "adtte.xpt", where=where)
        assays = lm.assays.long(tmp_path / "adlb.xpt", feature="PARAMCD", value="AVAL")
        names = {"id": "USUBJID", "time": "ADT", "exit": "ADT", "time_zero": "STARTDT", "event": "CNSR"}
        return lm.Cohort(subjects, assays, time_unit="days", event_values=0, **names, **options)

    with pytest.raises(lm.LagmarkError, match=r"'<0.5' in row 3 \(id 01-2\).*detection_limit="):
        cohort({"PARAMCD": "OS"})
    with pytest.raises(lm.LagmarkError, match=r"repeated.*where="):
        cohort(None, detection_limit="half")
    found = cohort({"PARAMCD": "OS"}, detection_limit="half")
    assert (found.exit.tolist(), found.cause.tolist(), found.features) == ([100, 200], [1, 0], ["CRP", "NA"])
    assert (found.samples.time.tolist(), found.assay_column("CRP").tolist()) == ([0, 30, 0], [2.5, 4, 0.25])
    assert "half the limit" in found.notes[0]


@pytest.mark.parametrize("sodium", ["Na", "NA"])
def test_sodium_is_a_name(tmp_path, sodium):
    sheet = pd.DataFrame({"tube": ["S1", "S2"], "id": ["7", "8"], "time": 0})
    (tmp_path / "m.csv").write_text(f"name,S1,S2,panel\n{sodium},140,NA,NA\nK,4.1,4.4,renal\n")
    (tmp_path / "about.csv").write_text(f"name,unit\n{sodium},mmol/L\n")
    (tmp_path / "long.csv").write_text(f"id,time,PARAMCD,AVAL\n7,0,{sodium},140\n7,0,K,4.1\n8,0,K,4.4\n")
    matrix = lm.assays.matrix(tmp_path / "m.csv", sheet, "tube", annotations=tmp_path / "about.csv")
    for assays in (lm.assays.long(lm.read(tmp_path / "long.csv"), feature="PARAMCD", value="AVAL"), matrix):
        cohort = lm.Cohort(SUBJECTS, assays)
        np.testing.assert_array_equal(cohort.read_features([sodium, "K"]), [[140, np.nan], [4.1, 4.4]])
    assert cohort.feature_annotations.loc[sodium].fillna("").to_dict() == {"panel": "", "unit": "mmol/L"}


MANY_SAMPLES = {
    "plain": lambda text: text,
    "counts": lambda text: text.replace(".", ""),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "titles and empty rows": lambda text: "Proteins\n\n" + text.replace("\n", "\r\n\r\n"),
    "a limit and a mark": lambda text: text.replace(",0.5,", ",<0.5,").replace(",0.25,", ",ND,"),
    "quoted numbers": lambda text: text.replace(",0.5,", ',"0.5",'),
    "a thousands comma": lambda text: text.replace(",0.5,", ',"1,000.5",'),
}


@pytest.mark.parametrize("way", MANY_SAMPLES)
@pytest.mark.parametrize("annotated", [False, True])
def test_a_matrix_of_many_samples_is_read_in_one_piece_to_the_same_result(tmp_path, monkeypatch, way, annotated):
    sheet = pd.DataFrame({"tube": [f"S{n}" for n in range(1200)], "id": "7", "time": np.arange(1200) / 200})
    values = np.random.default_rng(2).choice([0.25, 0.5, 1.125, 30.75, np.nan], (3, 1200))
    matrix = pd.DataFrame(values, ["Na", 'a, "b"', "c"], sheet["tube"])
    matrix.insert(5, "pool", 1.5)
    matrix = matrix.assign(gene=["x", "y, z", None]) if annotated else matrix
    (tmp_path / "m.csv").write_text(MANY_SAMPLES[way](matrix.to_csv(lineterminator="\n")), newline="")

    def cohort():
        assays = lm.assays.matrix(tmp_path / "m.csv", sheet, "tube")
        return lm.Cohort(SUBJECTS, assays, missing="ND", detection_limit="half")

    with monkeypatch.context() as patch:
        if way != "a thousands comma":
            patch.delattr("lagmark.io.delimited.read_delimited")
        fast = cohort()
    monkeypatch.setattr("lagmark.assays.matrices.FEWEST_COLUMNS", 10**6)
    general = cohort()
    assert (fast.fingerprint(), fast.left_out) == (general.fingerprint(), general.left_out)
    assert repr(fast.feature_annotations) == repr(general.feature_annotations)


def test_a_matrix_of_many_samples_still_names_its_faults(tmp_path):
    sheet = pd.DataFrame({"tube": [f"S{n}" for n in range(1200)], "id": "7", "time": 0})
    text = pd.DataFrame(1.5, list("abcd"), sheet["tube"]).to_csv()
    for faulty, message in (("c,TAG,", "'S0' should hold numbers but has 'TAG'"), ("c,", "Line 4 has 1200 fields")):
        (tmp_path / "m.csv").write_text(text.replace("c,1.5,", faulty))
        with pytest.raises(lm.LagmarkError, match=message):
            lm.Cohort(SUBJECTS, lm.assays.matrix(tmp_path / "m.csv", sheet, "tube"))
