"""Cells that have one meaning are read without options, with a note, and later files alike."""

import datetime as dt
import decimal
import io
import uuid

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import genlearn as gl
from genlearn.io.options import ReadOptions
from genlearn.io.reading import read_losses
from genlearn.io.writing import write_table
from tests.io.test_files import pieces, read, workbook  # noqa: F401
from tests.support import HERE


def column(*cells, separator=";"):
    return f"x{separator}y\n" + "".join(f'"{cell}"{separator}a\n' for cell in cells)


WRITTEN = [
    (["1,250.5", "3", "2,000"], [1250.5, 3, 2000]),
    (["1.250,5", "3", "2.000"], [1250.5, 3, 2000]),
    (["1 250,5", "3", "2\xa0000"], [1250.5, 3, 2000]),
    (["1'250.5", "3"], [1250.5, 3]),
    (["1,234", "12,345,678"], [1234, 12345678]),
    (["45 000", "52 500"], [45000, 52500]),
    (["$1,250.50", "-$3", "($4.25)", "7"], [1250.5, -3, -4.25, 7]),
    (["1.250,50 €", "3,20- €"], [1250.5, -3.2]),
    (["CHF 12", "CHF 7"], [12, 7]),
    (["12,5 %", "0", "100%"], [12.5, 0, 100]),
    (["(12.5)", "3"], [-12.5, 3]),
    (["3", "12.5-"], [3, -12.5]),
    (["1.5", "#DIV/0!"], [1.5, None]),
    (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
]


@pytest.mark.parametrize(("cells", "numbers"), WRITTEN)
@pytest.mark.parametrize("separator", ";,")
@pytest.mark.usefixtures("pieces")
def test_numbers_with_one_meaning(cells, numbers, separator):
    with pytest.warns(UserWarning, match="Read as numbers.*column 'x'"):
        assert read(column(*cells, separator=separator))["x"].to_list() == numbers


@pytest.mark.parametrize("case", [0, 1, 2, 6, 9, 10])
def test_such_numbers_as_the_text_of_a_workbook(case):
    cells, numbers = WRITTEN[case]
    with pytest.warns(UserWarning, match="Read as numbers"):
        assert read(workbook(s=[["x"], *zip(cells)]))["x"].to_list() == numbers


def test_one_column_shows_the_thousands_of_another():
    with pytest.warns(UserWarning, match=r"'1\.234' as 1234"):
        assert read('n,x\n1.234,"1.250,5"\n').row(0) == (1234, 1250.5)
    book = workbook(s=[["n", "x", "stored"], ["1.234", "1.250,5", 1.234]])
    with pytest.warns(UserWarning, match="Read as numbers"):
        assert read(book).row(0) == (1234, 1250.5, 1.234)
    assert read("n,host\n1.234,192.168.100.200\n2.125,10.0.0.1\n")["n"][0] == 1.234


@pytest.mark.usefixtures("pieces")
def test_a_late_cell_without_its_percent_sign_is_refused():
    with pytest.raises(ValueError, match="units"):
        read(column(*["12%"] * 20, *["3"] * 20))


@pytest.mark.parametrize(
    "cells",
    [
        ["07700 900123", "07700 900456"],
        ["0412 345 678", "0498 765 432"],
        ["912 345 678", "600 123 456"],
        ["+447700900123", "+15551234567"],
        ["555.123.4567", "555.987.6543"],
        ["192.168.100.200", "192.168.100.201"],
        ["5%", "10%", "none"],
        ["(1)", "(2)"],
        ["$", "$$"],
    ],
)
def test_what_only_looks_like_numbers_stays_text(cells):
    assert read(column(*cells))["x"].to_list() == cells


def test_phone_numbers_are_identifiers():
    path = HERE / "cases" / "phone_numbers.csv"
    table = gl.read_table(path)
    assert table["phone"].equals(pl.read_csv(path, infer_schema=False)["phone"])
    with pytest.warns(UserWarning, match="identifiers.*'phone'"):
        gl.MixtureModel(n_components=1).fit(table)


@pytest.mark.parametrize(
    "cells", [["Leeds", "LEEDS", "leeds"], ["No", "NO"], ["McDonald", "MCDONALD"]]
)
@pytest.mark.usefixtures("pieces")
def test_a_word_in_several_cases_is_one_level(cells):
    with pytest.warns(UserWarning, match="differ only in case are one level"):
        assert set(read(column(*cells, cells[0]))["x"]) == {cells[0]}


def test_a_saved_model_reads_later_files_as_it_read_the_first(tmp_path):
    first = "x;rate;town\n1.250,5 €;5%;Leeds\n2.000 €;7%;York\n900 €;12%;Leeds\n"
    with pytest.warns(UserWarning, match="Read as numbers"):
        fitted = gl.MixtureModel(n_components=1).fit(gl.scan_table(io.StringIO(first)))
    gl.save(fitted, tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")

    def score(model, row):
        return model.score_samples(gl.scan_table(io.StringIO(f"x;rate;town\n{row}\n")))

    expected = model.score_samples({"x": [1234], "rate": [6], "town": ["York"]})
    assert score(model, "1.234 €;6%;YORK") == score(model, "1234;6;York") == expected
    with pytest.raises(ValueError, match="another currency"):
        score(model, "$1234;6%;York")
    of_fractions = gl.MixtureModel(n_components=1).fit({"rate": [0.05, 0.07, 0.12]})
    with pytest.raises(ValueError, match=r"'6%'.*unit"):
        score(of_fractions, "1;6%;York")


def test_decimal_commas_in_a_formula_of_a_loss(tmp_path):
    path = tmp_path / "loss.csv"
    path.write_text(";pay;stop\ngood;0;0,3 * amount\nbad;1,250 * `rate 1,5`;0,5\n")
    assert read_losses(path, ReadOptions()) == {
        "good": {"pay": 0, "stop": "0.3 * amount"},
        "bad": {"pay": "1.250 * `rate 1,5`", "stop": 0.5},
    }


def test_parquet_uuids_are_identifiers(tmp_path):
    rng = np.random.default_rng(0)
    keys = [uuid.UUID(bytes=rng.bytes(16)) for _ in range(50)]
    stored = pa.array([key.bytes for key in keys] + [None], pa.binary(16))
    pq.write_table(pa.table({"ticket": stored, "x": rng.normal(size=51)}), tmp_path / "t.parquet")
    assert gl.read_table(tmp_path / "t.parquet")["ticket"].to_list() == [*map(str, keys), None]
    with pytest.warns(UserWarning, match="identifiers.*'ticket'"):
        gl.MixtureModel(n_components=1).fit(tmp_path / "t.parquet")


def test_the_text_cells_of_a_workbook_are_not_rewritten():
    for codes in (["250.10", "008.45"], ["250.10", "V58.69", "E11.9"]):
        assert read(workbook(s=[["x"], *zip(codes)]))["x"].to_list() == codes
    book = workbook(s=[["x"], ["12.500"], [12.5], [1 / 3]])
    assert read(book, thousands=".")["x"].to_list() == [12500, 12.5, 1 / 3]


def test_early_timestamps_in_a_workbook_are_no_durations():
    times = [dt.datetime(1895, 3, 4, 12), dt.datetime(1912, 4, 15, 2, 20)]
    found = read(workbook(s=[["x"], *zip(times)]))["x"]
    assert found[1] == times[1]
    # Programs disagree by a day on where the count before 1900 starts.
    assert abs(found[0] - times[0]) <= dt.timedelta(days=1)


def test_long_decimal_identifiers_are_written_to_a_workbook_whole(tmp_path):
    keys = [10**17 + i for i in range(40)]
    column = pl.Series("key", map(decimal.Decimal, keys), pl.Decimal(38, 0))
    write_table(column.to_frame(), tmp_path / "t.xlsx")
    assert gl.read_table(tmp_path / "t.xlsx")["key"].to_list() == keys
