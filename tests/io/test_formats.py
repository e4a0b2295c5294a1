"""Every format that docs/files.md names opens, with the right values."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

HERE = Path(__file__).parent
TABLE = pd.DataFrame(
    {"id": ["007", "007", "12"], "time": [0, 0.5, 2], "crp": [1.234, None, 0.125], "site": ["Zürich", "Zürich", "Köln"]}
)
MANUAL = (HERE / "../../docs/files.md").read_text(encoding="utf-8")
ENDINGS = re.findall(r"`\.(\w+)`", "".join(re.findall(r"(?m)^\| `\..*", MANUAL)))
WRITERS = {"xpt": "write_xport", "sas7bdat": "write_sas7bdat", "dta": "write_dta", "sav": "write_sav"}


def write_statistical(table, path, **options):
    write = getattr(pytest.importorskip("pyreadstat"), WRITERS[path.suffix[1:]], None)
    if write is None:
        pytest.skip(f"This version of pyreadstat does not write {path.suffix}.")
    write(table, str(path), **options)
    return path


def saved_as(ending, folder):
    path = folder / f"assays.{ending}"
    if ending in ("csv", "tsv", "gz"):
        TABLE.to_csv(path, index=False, sep="\t" if ending == "tsv" else ",")
    elif ending in ("parquet", "pq"):
        TABLE.to_parquet(path)
    elif ending == "xlsx":
        TABLE.to_excel(path, index=False)
    elif ending == "h5ad":
        sheet, features = TABLE.drop(columns="crp").rename(index=str), pd.DataFrame(index=["crp"])
        pytest.importorskip("anndata").AnnData(TABLE[["crp"]].to_numpy(), sheet, features).write_h5ad(path)
    elif ending in WRITERS:
        write_statistical(TABLE, path)
    else:
        return HERE / "formats" / path.name
    return path


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_format_in_the_manual_opens(tmp_path, ending):
    path = saved_as(ending, tmp_path)
    found = lm.read(path)[list(TABLE)].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, TABLE, check_dtype=False, check_categorical=False)
    cohort = lm.Cohort(pd.DataFrame({"id": ["007", "12"], "exit": 5, "event": 1}), path)
    np.testing.assert_array_equal(cohort.assay_column("crp"), TABLE["crp"])


@pytest.mark.parametrize(
    ("ending", "display", "count", "date"),
    [
        *(("dta", shown, 19000, "2012-01-08") for shown in ("%td", "%tdnn/dd/CCYY", "%-tdDD_Mon_YY", "%dM_d,_CY")),
        ("dta", "%tcDDmonCCYY_HH:MM", 19000 * 864e5 + 36e5, "2012-01-08 01:00"),
        ("dta", "%tmCCYY-NN", 626, "2012-03-01"),
        ("dta", "%tq", 209, "2012-04-01"),
        ("dta", "%tw", 52 * 52 + 1, "2012-01-08"),
        *(("xpt", shown, 19000, "2012-01-08") for shown in ("DATE9.", "WORDDATE18.", "MONYY7.", "NLDATE20.")),
        ("xpt", "NLDATM30.", 19000 * 86400 + 3600, "2012-01-08 01:00"),
        ("sav", "MOYR8", (137775 + 19000) * 86400, "2012-01-08"),
    ],
)
def test_the_stored_format_says_what_is_a_date(tmp_path, ending, display, count, date):
    table = pd.DataFrame({"exit": [count, np.nan], "count": [count, 0.0]})
    found = lm.read(write_statistical(table, tmp_path / f"s.{ending}", variable_format={"exit": display}))
    assert found["exit"].tolist() == [pd.Timestamp(date), pd.NaT]
    assert found["count"].tolist() == [count, 0]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"x": ["51.695", "812"], "y": ["74,3", "2"]}, [51695, 812]),
        ({"x": ["51.695", "74,3"]}, [51695, 74.3]),
        ({"x": ["51.695", 1.234], "y": ["74,3", 2.5]}, [51695, 1.234]),
        ({"x": ["51.695", 1.234], "y": [74.3, 2.5]}, [51.695, 1.234]),
        ({"x": ["51,695", "812"], "y": ["74.3", "2"]}, [51695, 812]),
    ],
)
def test_a_workbook_s_text_settles_its_decimal_mark(tmp_path, columns, expected):
    pd.DataFrame(columns).to_excel(tmp_path / "book.xlsx", index=False)
    assert lm.read(tmp_path / "book.xlsx")["x"].tolist() == expected


def test_a_workbook_with_both_marks_leaves_a_doubtful_number_to_the_user(tmp_path):
    pd.DataFrame({"x": ["51.695"], "y": ["74,3"], "z": ["2.5"]}).to_excel(tmp_path / "book.xlsx", index=False)
    with pytest.raises(lm.LagmarkError, match=r"'51.695' could have.*decimal="):
        lm.read(tmp_path / "book.xlsx")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["é", "µg/L", "°C", "“x”"])
def test_one_accent_in_a_table_of_numbers(tmp_path, encoding, word):
    (tmp_path / "a.csv").write_text("id,note\n" + "1,a\n" * 30 + f"2,{word}\n", encoding=encoding)
    assert lm.read(tmp_path / "a.csv")["note"].iloc[-1] == word


def test_a_folder_of_parquet_files(tmp_path):
    table = pd.DataFrame({"id": ["007", "007", "7"], "time": [0, 0.5, 2], "crp": [1.5, 2.5, 3.5], "wave": [1, 2, 2]})
    table.to_parquet(folder := tmp_path / "assays", partition_cols=["id", "wave"])
    (folder / "_SUCCESS").touch()
    pd.testing.assert_frame_equal(lm.read(folder)[list(table)], table)
    cohort = lm.Cohort(pd.DataFrame({"id": ["007", "7"], "exit": 5, "event": 1}), folder)
    assert cohort.read_features(["crp"]).tolist() == [[1.5, 2.5, 3.5]]
    table.assign(more=1).to_parquet(folder / "other.parquet")
    with pytest.raises(lm.LagmarkError, match="has changed"):
        cohort.read_features(["crp"])
    with pytest.raises(lm.LagmarkError, match="not parts of one table"):
        lm.read(folder)


def test_text_in_an_h5ad_file_is_checked_as_in_memory(tmp_path):
    anndata = pytest.importorskip("anndata")
    sheet = pd.DataFrame({"id": 1, "time": range(4), "crp": ["<0.5", "2.5"] * 2, "sex": ["male", "Male"] * 2})
    sheet["dose"] = pd.Categorical(["low", "high"] * 2, ["low", "high"])
    anndata.AnnData(np.ones((4, 1)), sheet.rename(index=str)).write_h5ad(path := tmp_path / "a.h5ad")
    subjects = pd.DataFrame({"id": [1], "exit": 5, "event": 1})
    for source in (path, lm.read(path), anndata.read_h5ad(path)):
        with pytest.raises(lm.LagmarkError, match="detection_limit="):
            lm.Cohort(subjects, source).assay_column("crp")
        assert lm.Cohort(subjects, source, detection_limit="half").assay_column("crp").tolist() == [0.25, 2.5] * 2
    with pytest.raises(lm.LagmarkError, match="Spell each category in one way"):
        lm.Cohort(subjects, path).assay_column("sex")
    assert lm.Cohort(subjects, path).assay_column("dose").cat.categories.tolist() == ["low", "high"]
