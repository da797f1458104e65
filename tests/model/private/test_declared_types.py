"""No cell decides how a private fit reads a column, or whether it raises an error."""

import contextlib
import decimal
import sqlite3

import polars as pl
import pytest

import genlearn as gl
from genlearn.model.private.cells import as_text
from genlearn.model.private.rows import Curator


@pytest.mark.parametrize("last", [b"plain", b"\xff"])
def test_a_column_of_bytes_is_refused_whatever_it_holds(last, tmp_path):
    pl.DataFrame({"age": [30, 40], "note": [b"ok", last]}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="no column of bytes"):
        Curator(tmp_path / "a.parquet")
    ignoring = gl.scan_table(tmp_path / "a.parquet", kinds={"note": "ignored"})
    assert [column.name for column in Curator(ignoring).columns] == ["age"]


def test_one_folder_does_not_set_the_type_of_a_partition(tmp_path):
    def declared(ward):
        (tmp_path / f"ward={ward}").mkdir()
        pl.DataFrame({"age": [30]}).write_parquet(tmp_path / f"ward={ward}" / "a.parquet")
        return Curator(gl.scan_table(tmp_path)).columns

    assert declared("1") == declared("secure")


def test_a_database_is_refused_with_a_remedy(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript("create table t (age integer); insert into t values (30);")
    with pytest.raises(ValueError, match="Save the table as CSV"):
        gl.PrivateDensity().fit(tmp_path / "a.db")


def test_a_cell_that_cannot_be_written_is_empty():
    assert as_text(10**5000) is None and as_text(decimal.Decimal("sNaN")) is None


@pytest.mark.parametrize("cell", ['"a" "b"', '"a\rb"', '"a ""b"", c"', '5" pipe'])
def test_a_short_row_does_not_change_how_the_others_are_read(cell, tmp_path):
    def read(last):
        # The layout is judged from the first rows, which are plain.
        (tmp_path / "a.csv").write_bytes(("a,b\n" + "x,1\n" * 3000 + f"{cell},2\n" + last).encode())
        curator = Curator(tmp_path / "a.csv")
        return curator._read(curator.columns[0], 0)[3000]

    assert read("") == read("y\n")
