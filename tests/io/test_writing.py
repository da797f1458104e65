import csv
import datetime
import gzip
import io
import sys
import tempfile

import openpyxl
import pandas as pd
import polars as pl
import pytest

from genlearn.io import writing
from genlearn.io.writing import write_table

TABLE = pl.DataFrame(
    {
        "name": ["Åsa", 'say "hi", then\ngo', None, "last"],
        "size": [0.1, 1e-300, float("nan"), -2.5],
        "count": [1, None, -3, 4],
    }
)
PARTS = [TABLE[:1], TABLE[1:1], TABLE[1:]]
EXTENSIONS = ["csv", "tsv", "csv.gz", "tsv.gz", "parquet", "xlsx"]
FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "-", "-inf", "'=1", "''-1"]
HARMLESS = ["-1", "+1.5", "-.5e-3", "a=b", "'quoted'", "1-2"]


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_pandas_reads_back_what_was_written_in_parts(tmp_path, extension):
    path = tmp_path / f"Out.{extension.upper()}"
    write_table(iter(PARTS), path)
    if extension == "parquet":
        found = pd.read_parquet(path)
    elif extension == "xlsx":
        found = pd.read_excel(path, engine="openpyxl")
    else:
        raw = gzip.decompress(path.read_bytes()) if "gz" in extension else path.read_bytes()
        found = pd.read_csv(io.BytesIO(raw), sep="\t" if "tsv" in extension else ",")
    pd.testing.assert_frame_equal(found, TABLE.to_pandas(), check_dtype=False, atol=0, rtol=1e-15)
    assert list(tmp_path.iterdir()) == [path]


def test_standard_output_gets_each_frame_before_the_next_is_made(capsys):
    def frames():
        yield pl.DataFrame({"a": [1], "b": ["x"]})
        assert capsys.readouterr().out == "a,b\n1,x\n"
        yield pl.DataFrame({"a": [2], "b": [None]})

    write_table(frames())
    assert capsys.readouterr().out == "2,\n"


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_csv_escapes_what_a_spreadsheet_would_run(tmp_path, dtype):
    texts = pl.Series("=name", FORMULAS + HARMLESS, dtype)
    write_table(pl.DataFrame([texts]).with_columns(pl.lit(-1.5).alias("-1")), tmp_path / "a.csv")
    header, *rows = cells(tmp_path / "a.csv")
    assert header == ["'=name", "-1"]
    assert rows == [[text, "-1.5"] for text in [*("'" + text for text in FORMULAS), *HARMLESS]]


def test_a_row_of_one_empty_cell_is_not_a_blank_line(tmp_path):
    write_table(pl.DataFrame({"a": [1, None, 3]}), tmp_path / "a.csv")
    assert cells(tmp_path / "a.csv") == [["a"], ["1"], [""], ["3"]]


def test_xlsx_text_is_only_ever_text(tmp_path):
    texts = ["=1+1", "{=A1}", "https://example.org", "<r><t>x</t></r>", "007", "-"]
    write_table(pl.DataFrame({"=name": texts}), tmp_path / "a.xlsx")
    column = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [cell.value for cell in column] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in column} == {("s", None)}


def test_times_long_identifiers_and_infinity_survive(tmp_path):
    row = {
        "day": datetime.date(2024, 2, 29),
        "old": datetime.date(1850, 1, 2),
        "moment": datetime.datetime(2024, 2, 29, 13, 5, 9),
        "zoned": datetime.datetime(2024, 2, 29, 13, 5, 9, tzinfo=datetime.UTC),
        "wait": datetime.timedelta(days=1, seconds=2),
        "id": 2**60 + 1,
        "far": float("inf"),
        "flag": True,
    }
    write_table(pl.DataFrame([row]), tmp_path / "a.csv")
    write_table(pl.DataFrame([row]), tmp_path / "a.xlsx")
    text = dict(zip(*cells(tmp_path / "a.csv"), strict=True))
    assert (text["day"], text["moment"]) == ("2024-02-29", "2024-02-29T13:05:09")
    assert datetime.datetime.fromisoformat(text["zoned"]) == row["zoned"]
    assert pd.Timedelta(text["wait"]) == row["wait"]
    sheet = dict(zip(*openpyxl.load_workbook(tmp_path / "a.xlsx").active.values, strict=True))
    assert (sheet["day"].date(), sheet["moment"]) == (row["day"], row["moment"])
    assert (sheet["old"], sheet["id"], sheet["far"]) == ("1850-01-02", str(2**60 + 1), "inf")
    assert sheet["flag"] is True


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_a_failure_midway_leaves_the_earlier_file_and_nothing_else(tmp_path, extension, failure):
    path = tmp_path / f"out.{extension}"
    path.write_text("earlier")

    def frames():
        yield TABLE
        raise failure

    with pytest.raises(failure):
        write_table(frames(), path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_what_cannot_be_written_is_refused_with_a_remedy(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"'\.xls'.*\.parquet"):
        write_table(TABLE, tmp_path / "a.xls")
    with pytest.raises(ValueError, match="32,767 characters"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), tmp_path / "a.xlsx")
    monkeypatch.setattr(writing, "MOST_ROWS", 4)
    with pytest.raises(ValueError, match=r"at most 3 rows.*\.csv"):
        write_table(PARTS, tmp_path / "a.xlsx")
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(ValueError, match=r"\.\[excel\]"):
        write_table(TABLE, tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())
