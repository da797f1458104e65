"""Names, quotes, types and folders that libraries take for something else."""

import csv
import datetime as dt
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import genlearn as gl
from genlearn.io.reader import delimited
from tests.io.test_files import parquet, pieces, read, workbook  # noqa: F401
from tests.support import HERE

CASES = HERE / "cases"


@pytest.mark.parametrize("start", ["x^2", "x\x01", "xڤ"])
@pytest.mark.usefixtures("pieces")
def test_a_cell_is_not_taken_for_a_compressed_file(start):
    assert read("term,n\n" + f"{start},1\n" * 20).rows() == [(start, 1)] * 20


@pytest.mark.parametrize("name", ["^a$", "^.*$", "*"])
@pytest.mark.parametrize("cells", [["u", None], [1.5, None], [dt.date(2024, 1, 2), None]])
def test_a_name_is_not_taken_for_a_pattern(name, cells):
    table = pl.DataFrame({name: cells, "a": ["p,q", "r"]})
    for content in (table.write_csv(), parquet(table), workbook(s=[table.columns, *table.rows()])):
        assert read(content).to_dict(as_series=False) == table.to_dict(as_series=False)


@pytest.mark.parametrize("size", [1, 7, 30, 100, 2**23])
def test_inch_marks_among_cells_of_several_lines(size, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", size)
    written = ['5" disk', 'a 2" by 4"', '"one\ntwo"', '"say ""a,\n"""', '"end,\n,"', "plain", '"q"']
    rng = np.random.default_rng(size)
    content = "x,y\n" + "".join(",".join(rng.choice(written, 2)) + "\n" for _ in range(40))
    assert read(content).rows() == list(map(tuple, csv.reader(io.StringIO(content))))[1:]


@pytest.mark.parametrize("cell", ["w" * 200_000, "w\n" * 3000 + "w"], ids=["wide", "tall"])
@pytest.mark.usefixtures("pieces")
def test_a_long_cell(cell):
    assert read(f'x,y\na,1\n"{cell}",2\n5" disk,3\n')["x"].to_list() == ["a", cell, '5" disk']


@pytest.mark.parametrize(
    ("content", "first", "height"),
    [
        ((CASES / "sparse_header.csv").read_text(), "colour", 2),
        ("main colour,,\n" + "red,s,yes\nblue,m,no\n" * 4, "main colour", 8),
        ("colour,size,,\nred,s,2024-01-02,u\nblue,m,2024-01-03,v\n", "colour", 2),
        ("Stock,,\ncolour,size,n\nred,s,1\n", "colour", 1),
        ("Stock,,\ncolour,size,sold\n" + "red,s,yes\nblue,m,no\n" * 2, "colour", 4),
        ("Stock of 2024,,\ncolour,size,sold\nred,s,yes\n", "colour", 1),
    ],
)
def test_a_header_with_few_names_is_told_from_a_title(content, first, height):
    table = read(content)
    assert (table.columns[0], table.height) == (first, height)


@pytest.mark.parametrize("other", ["New\xa0York", "New  York", "New York\u200b", "\uff2eew York"])
def test_levels_that_look_the_same_are_one(other):
    assert read(f"x,y\n{other},1\nNew York,2\nNew York,3\n")["x"].to_list() == ["New York"] * 3


def test_a_stray_full_stop_makes_no_level():
    assert read("x\ngood.\ngood\ngood\n")["x"].to_list() == ["good"] * 3


@pytest.mark.parametrize(
    ("cell", "message"), [("(1)", "as -1"), ("1-", "as -1"), ("1\0", "Row 2.*NUL")]
)
def test_a_message_names_the_cause(cell, message):
    with pytest.raises(ValueError, match=message):
        read(f"x,y\n{cell},a\n2,b\n3,c\n")


@pytest.mark.parametrize("options", [{}, {"kinds": {"counter": "number"}}])
def test_huge_counts_keep_their_digits_beside_filled_gaps(options):
    table = gl.read_table(CASES / "huge_ints.csv", **options)
    filled = gl.NaiveBayes().fit(table, "state").impute(table)["counter"]
    written = pl.read_csv(CASES / "huge_ints.csv", infer_schema=False)["counter"]
    assert (written.null_count(), filled.null_count()) == (19, 0)
    assert filled.filter(written.is_not_null()).cast(pl.String).equals(written.drop_nulls())


@pytest.mark.parametrize("late", [2**53 + 1, 2**63 + 1, -(2**70) - 1])
@pytest.mark.parametrize("options", [{}, {"kinds": {"x": "number"}}])
@pytest.mark.usefixtures("pieces")
def test_a_late_huge_number(late, options):
    assert read("x,y\n" + "1,a\n" * 20 + f"{late},b\n", **options)["x"].to_list()[-2:] == [1, late]


@pytest.mark.usefixtures("pieces")
def test_huge_levels_at_prediction(tmp_path):
    table = pl.DataFrame({"code": [1] * 30 + [2**60 + 1] * 5 + [2**60 + 2] * 5})
    labels = ["a"] * 30 + ["b"] * 5 + ["c"] * 5
    model = gl.NaiveBayes(families="categorical").fit(table, labels)
    table.write_csv(tmp_path / "t.csv")
    assert model.predict(gl.scan_table(tmp_path / "t.csv")).tolist() == labels


def test_times_of_day_and_durations_in_a_workbook(tmp_path):
    hours = [dt.timedelta(hours=h) for h in (8.5, 0, 26.5, 2400.25, -2)]
    rows = [
        ["at", "took", "long", "born"],
        [dt.time(8, 30), hours[2], hours[2], dt.date(1900, 3, 5)],
        [dt.time(0, 0), hours[4], hours[3], dt.date(1912, 1, 1)],
        ["NA", None, hours[3], None],
    ]
    assert read(workbook(s=rows)).rows() == [
        (hours[0], hours[2], hours[2], dt.date(1900, 3, 5)),
        (hours[1], hours[4], hours[3], dt.date(1912, 1, 1)),
        (None, None, hours[3], None),
    ]


@pytest.mark.parametrize("cell", ["26:30", "26:30:00", "1 days 02:30:00", "P1DT2H30M", "95400"])
def test_a_model_reads_its_durations_from_text(cell, tmp_path):
    table = pl.DataFrame({"took": [dt.timedelta(hours=h) for h in (1, 26.5, 30)]})
    model = gl.MixtureModel(n_components=1).fit(table)
    (tmp_path / "t.csv").write_text(f"took,k\n{cell},1\n")
    assert model.score_samples(tmp_path / "t.csv") == model.score_samples(table[1])


def test_parquet_with_binary_text_an_offset_and_wide_integers(tmp_path):
    at = pa.array([0, 3600, 7200, 9000], pa.timestamp("s", "+05:30"))
    table = pa.table({"town": [b"Z\xc3\xbcrich", b"Bern"] * 2, "at": at, "blob": [b"\xff"] * 4})
    pq.write_table(table, tmp_path / "t.parquet")
    found = gl.read_table(tmp_path / "t.parquet")
    assert found.row(1) == ("Bern", dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC), b"\xff")
    found = found.with_columns(blob=pl.Series([1, 2, 3, 2**100], dtype=pl.UInt128))
    found.write_parquet(tmp_path / "t.parquet")
    gl.save(gl.NaiveBayes().fit(tmp_path / "t.parquet", "town"), tmp_path / "model.json")
    assert gl.load(tmp_path / "model.json").classes_.tolist() == ["Bern", "Zürich"]


def test_times_without_an_offset_are_in_the_models_fixed_zone(tmp_path):
    table = pd.DataFrame({"at": pd.to_datetime([f"2024-01-02 0{h}:00+05:30" for h in (1, 2, 7)])})
    model = gl.MixtureModel(n_components=1).fit(table)
    (tmp_path / "t.csv").write_text("at,k\n2024-01-02 01:00,1\n2024-01-01 20:30Z,2\n")
    assert (model.score_samples(tmp_path / "t.csv") == model.score_samples(table[:2])).all()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_parts_with_and_without_a_zone_are_refused(form, order, tmp_path):
    for number, zone in enumerate([dt.UTC, None][::order]):
        part = pl.DataFrame({"at": [dt.datetime(2024, 1, 2, 3, tzinfo=zone)], "n": [1]})
        getattr(part, f"write_{form}")(tmp_path / f"{number}.{form}")
    with pytest.raises(ValueError, match=r"'at'.* time zone"):
        gl.read_table(tmp_path)


class TestPartitions:
    TABLE = pl.DataFrame(
        {
            "x": [1.0, 2.0, 3.0, 4.0, 5.0, 7.0],
            "year": [2023] * 3 + [2024] * 3,
            "region": ["NA", "NA", "a/b c", "NA", "a/b c", None],
        }
    )

    @pytest.fixture
    def folder(self, tmp_path):
        folder = tmp_path / "run=1" / "sales [old]"
        pq.write_to_dataset(self.TABLE.to_arrow(), folder, ["year", "region"])
        (folder / "_SUCCESS").touch()
        return folder

    @pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet", "year=*/*/*"])
    def test_folders_give_their_columns(self, folder, pattern):
        assert_frame_equal(gl.read_table(folder / pattern).sort("x"), self.TABLE)

    def test_a_list_of_files(self, folder):
        assert_frame_equal(gl.read_table(list(folder.rglob("*.parquet"))).sort("x"), self.TABLE)

    def test_a_partition_is_a_target(self, folder):
        model = gl.NaiveBayes().fit(gl.scan_table(folder), "year")
        expected = gl.NaiveBayes().fit(self.TABLE, "year").predict_proba(self.TABLE)
        np.testing.assert_allclose(model.predict_proba(self.TABLE), expected)
        assert len(model.predict(gl.scan_table(folder))) == 6


FORKING = """
import multiprocessing, sys, genlearn as gl, pandas, polars

def height(path):
    return gl.read_table(path).height

def audit(path):
    return gl.audit(pandas.read_csv(path), pandas.read_csv(path))

def fit_records(path):
    return gl.NaiveBayes().fit(pandas.read_csv(path).to_dict("list"), [0, 1] * 12)

for call in (height, height, audit, fit_records):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(call, sys.argv[1:]).get(60))
        except RuntimeError as error:
            print(error)
    polars.read_csv(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows a process's threads.")
def test_a_forked_child_reads_or_names_spawn():
    command = [sys.executable, "-c", FORKING, CASES / "small.csv"]
    before, *after = subprocess.check_output(command, text=True).splitlines()
    assert before == "24"
    assert ['"spawn"' in line for line in after] == [True] * 3
