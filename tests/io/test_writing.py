import csv

import pandas as pd
import pytest

import lagmark as lm
from lagmark.io import atomic_path, write_table


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    names = ["=SUM(A1)", "+1", "-x", " @a", "a\r=1", "IL-6", "5'-NT"]
    frame = pd.DataFrame({"=head": -1.5, "kind": pd.Categorical(["=b"] * 7)}, index=pd.Index(names, name="feature"))
    write_table(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["feature", "'=head", "kind"]
    assert [row[0] for row in rows] == ["'=SUM(A1)", "'+1", "'-x", "' @a", "a\r=1", "IL-6", "5'-NT"]
    assert rows[0][1:] == ["-1.5", "'=b"]
    write_table(frame, tmp_path / "out.parquet")
    assert lm.read(tmp_path / "out.parquet")["feature"].tolist() == names


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz"])
def test_every_kind_of_column_reads_back(tmp_path, name):
    frame = pd.DataFrame(
        {
            "id": ["007", 'a,"b"', None],
            "x": [0.1 + 0.2, float("nan"), -1e-300],
            "count": pd.array([1, None, 3], "Int64"),
            "flag": [True, False, True],
            "day": pd.to_datetime(["2021-04-03", None, "2022-01-01"]),
        }
    )
    write_table(frame, tmp_path / name)
    expected = frame.assign(count=[1, float("nan"), 3], day=["2021-04-03", None, "2022-01-01"])
    pd.testing.assert_frame_equal(lm.read(tmp_path / name), expected, check_exact=True)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_path(tmp_path / "out.csv") as scratch:
        scratch.write_text("half")
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_bad_destinations(tmp_path):
    (tmp_path / "file").touch()
    for path, message in [("out.doc", "format"), ("file/out.csv", "Cannot write")]:
        with pytest.raises(lm.LagmarkError, match=message):
            write_table(pd.DataFrame({"a": [1]}), tmp_path / path)
