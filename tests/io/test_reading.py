import gzip

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

CLEAN = "id,time,crp,count,site\n007,0,1.25,1718,Zürich\n7,0.5,,12,Köln\n12E3,2,0.125,3,Zürich\n"
EXPECTED = {
    "id": ["007", "7", "12E3"],
    "time": [0, 0.5, 2],
    "crp": [1.25, None, 0.125],
    "count": [1718, 12, 3],
    "site": ["Zürich", "Köln", "Zürich"],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SUBJECTS = pd.DataFrame({"id": [1, 2, 3], "exit": 5, "event": 1})


def cells(frame):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in frame.items()}


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in EUROPEAN.splitlines()),
    "thousands": CLEAN.replace("1718", '"1,718"'),
    "European thousands": EUROPEAN.replace("1718", "1.718"),
    "spaced thousands": EUROPEAN.replace("1718", "1\xa0718"),
    "separator hint": "sep=;\n" + EUROPEAN,
    "title": "Assays, by visit\nExported today\n\n" + CLEAN,
    "padded title": "Assays,,,,\nStudy:,A1,,,\n,,,,\n" + CLEAN,
    "long title": "a, b, c, d, e, f, g and h\n" + CLEAN,
    "comment": "# one, two, three, four, five\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n7", "\n\n,,,,\n  \n7") + ",,,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("h\n", "h,\n").replace("ln\n", "ln,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "marks": CLEAN.replace(",,", ", n/A,"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(file, way):
    assert cells(lm.read(file(SAVED[way]))) == EXPECTED


def test_options_settle_what_is_not_recognised(file):
    assert cells(lm.read(file(gzip.compress(CLEAN.encode()), "table.csv.gz"))) == EXPECTED
    assert cells(lm.read(file("a!b!c!d!e\n" + CLEAN.replace(",", "!")), separator="!", skip=1)) == EXPECTED
    assert cells(lm.read(file("id,город\n1,Омск\n".encode("cp1251")), encoding="cp1251"))["город"] == ["Омск"]
    assert cells(lm.read(file("id;x\n1;1,234\n"), decimal=","))["x"] == [1.234]
    assert cells(lm.read(file("id;x\n1;1,234\n"), decimal="."))["x"] == [1234]
    assert cells(lm.read(file("id,x\n1,-999\n2,-999.0\n3,1.5\n"), missing=-999))["x"] == [None, None, 1.5]


def test_codes_stay_as_written(file):
    late_zero = "tube,id\n" + "".join(f"{n},1.{n}\n" for n in range(1, 3000)) + "007,1.10\n"
    assert cells(lm.read(file(late_zero)).tail(1)) == {"tube": ["007"], "id": ["1.10"]}
    frame = lm.read(file("barcode,test,drug\n12345678901234567890123,-,none\n2,+,None\n"))
    assert cells(frame) == {"barcode": ["12345678901234567890123", "2"], "test": ["-", "+"], "drug": ["none", "None"]}


def test_row_names_from_r(file):
    frame = lm.read(file('"id" "time" "x"\n"1" 5 0 1.5\n"2" 6 0 2.5\n'.replace(" ", "\t")))
    assert cells(frame[["id", "x"]]) == {"id": [5, 6], "x": [1.5, 2.5]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("id;x\n1;1,234\n2;7\n", {}, "'x', '1,234' could have.*decimal="),
        ("id;x\n1;1.234\n2;7\n", {}, "'x', '1.234' could have.*decimal="),
        ("id,x,x\n1,2,3\n", {}, "More than one column is named 'x'"),
        (CLEAN + "8,1\n", {}, "Line 5 has 2 fields, but the header in line 1 has 5"),
        (CLEAN.replace("1.25", "1,25"), {}, "Line 2 has 6 fields"),
        (CLEAN.replace("Köln", '"Köln'), {}, "line 3 is never closed"),
        (b"PK\x03\x04\x00\x00", {}, "not a text table"),
        (CLEAN, {"sheet": "a"}, "sheet= does not apply"),
        (CLEAN, {"where": {"site": "Koln"}}, "Did you mean 'Köln'"),
        (CLEAN, {"where": {"sight": "Köln"}}, "Did you mean 'site'"),
        (CLEAN, {"encoding": "nonesuch"}, "encoding="),
    ],
)
def test_refusals_name_the_cause(file, content, options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        lm.read(file(content), **options)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv.gz", "xpt", "dta", "h5ad"])
def test_damaged_and_absent_files(file, suffix):
    path = file(CLEAN, f"table.{suffix}")
    with pytest.raises(lm.LagmarkError, match="Cannot read"):
        lm.read(path)
    with pytest.raises(lm.LagmarkError, match="no such file"):
        lm.read(path.with_name("other.csv"))


def test_the_size_limit(file, monkeypatch):
    monkeypatch.setattr("lagmark.io.delimited.MOST_BYTES", 1000)
    with pytest.raises(lm.LagmarkError, match="Parquet"):
        lm.read(file(gzip.compress(CLEAN.encode() * 100), "table.csv.gz"))


def test_where(file):
    assert cells(lm.read(file(CLEAN), where={"SITE": "zürich", "count": [3, 12]}))["id"] == ["12E3"]
    assert cells(lm.read(file(CLEAN), where={"crp": None}))["id"] == ["7"]
    assert cells(lm.read(file(EUROPEAN), where={"time": 0.5}))["time"] == [0.5]
    assert cells(lm.read(file("code,x\nNA,140\nK,4\n"), where={"code": "NA"}))["x"] == [140]


def test_workbooks(tmp_path):
    path, expected = tmp_path / "book.xlsx", EXPECTED | {"ratio": [1.234, 2.345, 3.456]}
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["hello"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame(expected).to_excel(book, sheet_name="Labs", index=False, startrow=3, startcol=1)
        book.sheets["Labs"]["A1"] = "Laboratory results"
    with pytest.raises(lm.LagmarkError, match=r"'Notes', 'Labs'.*sheet="):
        lm.read(path)
    for options in ({"sheet": "labs"}, {"sheet": 1, "skip": 3}):
        assert cells(lm.read(path, **options)) == expected


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    visits = pd.DataFrame({"id": [1, 1, 2], "time": [0, 1, 0], "x": [5, 6, 7]})
    visits.set_index(["id", "time"]).to_excel(tmp_path / "book.xlsx", merge_cells=True, startrow=1, startcol=2)
    assert cells(lm.read(tmp_path / "book.xlsx")) == cells(visits)


def test_stata(tmp_path):
    pytest.importorskip("pyreadstat")
    pd.DataFrame(EXPECTED).to_stata(tmp_path / "table.dta", write_index=False, version=118)
    assert cells(lm.read(tmp_path / "table.dta")) == EXPECTED


def crp(file, *results, **options):
    rows = "".join(f"{number % 3 + 1};{number // 3};{result}\n" for number, result in enumerate(results))
    return lm.Cohort(SUBJECTS, file("id;time;crp\n" + rows), **options).assay_column("crp")


def test_text_among_numbers(file):
    np.testing.assert_array_equal(crp(file, "n/a", "1,5", "."), [np.nan, 1.5, np.nan])
    with pytest.raises(lm.LagmarkError, match=r"'crp'.*'NDEF' in row 2 \(id 2\).*missing=\['NDEF'\]"):
        crp(file, "0,5", "NDEF", "2")
    with pytest.raises(lm.LagmarkError, match="'TAG' in row 3"):
        crp(file, 1, 2, "TAG")
    with pytest.raises(lm.LagmarkError, match="'TAG' in row 3"):
        crp(file, "1.5", "NDEF", "TAG")
    np.testing.assert_array_equal(crp(file, "0,5", "NDEF", "tag", missing=["NDEF", "TAG"]), [0.5, np.nan, np.nan])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("half", [0.25, 2, 90]), ("sqrt2", [0.5 / 2**0.5, 2, 90]), ("zero", [0, 2, 90]), ("missing", [np.nan, 2, np.nan])],
)
def test_detection_limits(file, rule, expected):
    with pytest.raises(lm.LagmarkError, match=r"'<0.5' in row 1.*detection_limit="):
        crp(file, "<0,5", 2, "> 90")
    np.testing.assert_allclose(crp(file, "<0,5", 2, "> 90", detection_limit=rule), expected)


def test_categories_that_look_like_numbers(file):
    path = file("id,exit,event,stage,band\n1,5,1,1,<65\n2,5,1,2,>=65\n3,5,0,3b,<65\n")
    assert lm.Cohort(path).subject_column("band").tolist() == ["<65", ">=65", "<65"]
    with pytest.raises(lm.LagmarkError, match=r"'3b' in row 3.*text=\['stage'\]"):
        lm.Cohort(path).subject_column("stage")
    assert lm.Cohort(lm.read(path, text="stage")).subject_column("stage").tolist() == ["1", "2", "3b"]
