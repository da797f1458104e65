"""Files as people save them give the clean file's table, or a message that settles the matter."""

import datetime as dt
import gzip
import io
import re
import sys
import unicodedata

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import genlearn as gl
from genlearn.io.reader import delimited
from tests.support import data_path

HEADER = ["site", "dose", "visits", "seen", "insured"]
ROWS = [
    ["Zürich", 1.5, 3, dt.date(2024, 1, 31), True],
    ["None", -0.25, None, dt.date(2024, 2, 1), False],
    ["São Paulo", None, 0, None, True],
    [None, 1234.125, 12, dt.date(1999, 12, 5), None],
    ["Zürich", 0.1234567890123456, 7, dt.date(2024, 3, 4), False],
]
CLEAN = pl.DataFrame(ROWS, schema=HEADER, orient="row")


def text(separator=",", end="\n", cell="{}", empty="", decimal=".", date="%Y-%m-%d", after=""):
    def written(value):
        if isinstance(value, dt.date):
            return value.strftime(date)
        if isinstance(value, float):
            return repr(value).replace(".", decimal)
        return empty if value is None else str(value)

    lines = (separator.join(cell.format(written(x)) for x in row) for row in [HEADER, *ROWS])
    return "".join(line + after + end for line in lines)


def read(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return gl.read_table(io.BytesIO(data), **options)


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def parquet(frame):
    stream = io.BytesIO()
    frame.write_parquet(stream)
    return stream.getvalue()


@pytest.fixture(params=[2**23, 40], ids=["whole", "in pieces"])
def pieces(request, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", request.param)


SAME = {
    "clean": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "decimal commas": text(";", decimal=","),
    "quoted decimal commas": text(cell='"{}"', decimal=","),
    "bom": "\ufeff" + text(cell='"{}"'),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "doubled cr": text(end="\r\r\n"),
    "no last line end": text().rstrip(),
    "spaces": text(cell=" {}\xa0"),
    "spaces around quotes": text(cell=' "{}" '),
    "titles": "Ward 3\nExported by:,Kim\n\n" + text(),
    "title with commas": "Doses, by site, 2024\n\n" + text(),
    "padded title": "Ward 3;;;;\n;;;;\n" + text(";"),
    "sep line": "sep=:\n" + text(":"),
    "empty rows": text(end="\n\n,,,,\n  \n"),
    "trailing separators": text(after=",,"),
    "trailing separators below the header": text(after=",").replace(",\n", "\n", 1),
    "empty first column": "," + text(end="\n,"),
    "decomposed": unicodedata.normalize("NFD", text()),
    "day first": text(date="%d/%m/%Y"),
    "month first": text(date="%m/%d/%y"),
    "month names": text(date="%d-%b-%y"),
    "long dates": text(";", date="%B %d, %Y"),
    "gzip": gzip.compress(text().encode()),
    "parquet": parquet(CLEAN),
    "xlsx": workbook(cover=[["Doses"]], rows=[["Ward 3"], [], HEADER, *ROWS[:2], [], *ROWS[2:]]),
} | {marker: text(empty=marker) for marker in ("NA", "N/A", "NaN", "?", "#N/A")}


@pytest.mark.parametrize("name", SAME)
def test_gives_the_clean_table(name, pieces):
    assert_frame_equal(read(SAME[name]), CLEAN, check_exact=True)


SETTLED = {
    "word": (text().replace("-0.25", "n.d."), "'dose' holds 'n.d.' in row 3", {"empty": ["n.d."]}),
    "unit": (text().replace("1.5", "1.5 mg"), "'dose' holds '1.5 mg' in row 2", {"units": ["mg"]}),
    "totals": (text() + "Total,1235.5,22,,\n", "Row 7.*'Total'", {"totals": "skip"}),
    "units row": (text().replace("\n", "\n,mg,,,\n", 1), "row 2", {"skip_rows": [2]}),
    "long row": (text() + "Bern,1,5,3,,True\n", "Row 7.*ragged", {"skip_rows": [7]}),
    "short row": (text().replace("05,\n", "05\n"), "Row 5.*4 of 5", {"ragged": "fill"}),
    "cp1252": (text().encode("cp1252"), "Row 2.*UTF-8", {"encoding": "cp1252"}),
}


@pytest.mark.parametrize("name", SETTLED)
def test_a_message_names_the_place_and_the_option_that_settles_it(name, pieces):
    content, place, options = SETTLED[name]
    ((option, value),) = options.items()
    with pytest.raises(ValueError, match=f"{place}.*{re.escape(f'{option}={value!r}')}"):
        read(content)
    expected = {
        "word": CLEAN.with_columns(pl.col("dose").replace(-0.25, None)),
    }
    assert_frame_equal(read(content, **options), expected.get(name, CLEAN), check_exact=True)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x\n1,5\n2\n", {}, [1.5, 2.0]),
        ("Title\n\nx\n1\n\n2\nNA\n", {}, [1, 2, None]),
        ('x\n1\n""\n\n2\n', {}, [1, None, 2]),
        ("x,y\n$12,a\n-$3,b\n", {"units": "$"}, [12, -3]),
        ("x,y\n1st,a\n2nd,b\n3rd,b\n", {}, ["1st", "2nd", "3rd"]),
        ("x,y\n1.234,a\n", {}, [1.234]),
        ("x;y\n1,234;0,5\n", {}, [1.234]),
        ("x;y\n1.234;a\n", {"thousands": "."}, [1234]),
        ("x;y\n1.234;a\n", {"decimal": "."}, [1.234]),
        ("x,y\n\N{MINUS SIGN}1e3,a\n", {}, [-1000.0]),
        ("x,y\n007,a\n120,b\n", {}, ["007", "120"]),
        ("x,y\n007,a\n120,b\nA1,c\n", {}, ["007", "120", "A1"]),
        ("x,y\n007,a\n120,b\n", {"kinds": {" X": "number"}}, [7.0, 120.0]),
        ("x,y\n1,a\n2,b\n3+,c\n", {"kinds": {"x": "category"}}, ["1", "2", "3+"]),
        ("x,y\n2 doors,a\n4 doors,b\n", {}, ["2 doors", "4 doors"]),
        ("x,y\n1.2.10,a\n10.0.0.1,b\n", {}, ["1.2.10", "10.0.0.1"]),
        ("x,y\nNA,a\n-,b\n", {"empty": "-"}, ["NA", None]),
        ("x,y\n-999.0,a\n2.5,b\n", {"empty": [-999]}, [None, 2.5]),
        ("x,y\nNA,NA\n,\n1,2\n", {}, [None, 1]),
        ("x,y\nAa,1\naa,2\n", {"case": "keep"}, ["Aa", "aa"]),
        ("x\nb\nB\nb\n", {"case": "merge", "kinds": {"x": "category"}}, ["b", "b", "b"]),
        ("x,y\n2024-01-02 03:04:05,a\n", {}, [dt.datetime(2024, 1, 2, 3, 4, 5)]),
        ("x,y\npoor,1\ngood,2\naverage,3\n", {}, ["poor", "good", "average"]),
        ("x,y\n'=1,a\n''-b,a\n'c,a\n", {}, ["=1", "'-b", "'c"]),
        ('x,y\n"a,\n""b""",1\n5" disk,2\n', {}, ['a,\n"b"', '5" disk']),
        ("x,y\n01/02/2024,a\n", {"date_order": "mdy"}, [dt.date(2024, 1, 2)]),
        ("x,y\n24/02/01,a\n", {"date_order": "ymd"}, [dt.date(2024, 2, 1)]),
        ("x,y\n13.2.2024 3:04 PM,a\n", {}, [dt.datetime(2024, 2, 13, 15, 4)]),
        (
            "x,y\n2024-01-02T03:04:05.5-01:30,a\n",
            {},
            [dt.datetime(2024, 1, 2, 4, 34, 5, 500_000, dt.UTC)],
        ),
        ("x\ty\né\t1\n".encode("utf-16"), {"encoding": "utf-16"}, ["é"]),
        ("a,b\nx,y\n1,2\n", {"header_row": 2}, [1]),
        (workbook(a=[["p", "q"], [1, 2]], B=[["x"], ["'=1"]]), {"sheet": "b"}, ["'=1"]),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_cells(content, options, expected, pieces):
    found = read(content, **options)["x"].to_list()
    assert found == expected
    assert list(map(type, found)) == list(map(type, expected))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n01/02/2024,a\n03/04/2024,b\n", {}, "'01/02/2024' in row 2.*date_order='dmy'"),
        ("x,y\n13/02/2024,a\n02/13/2024,b\n", {}, "'02/13/2024' in row 3.*date_order"),
        ("x,y\n2024-01-01,a\n2024-02-30,b\n", {}, "'2024-02-30' in row 3"),
        ("x;y\n1.234;a\n12;b\n", {}, "'1.234' in row 2.*decimal='.'.*thousands='.'"),
        ('x,y\n"1,234",0.5\n', {}, "'1,234' in row 2.*thousands=','"),
        ("x;y\n1,5;a\n2,5;a\n2.25;b\n", {}, "'2.25' in row 4.*decimal"),
        ("x,y\n1.5%,a\n0.2,b\n", {}, r"row 2.*units=\['%'\]"),
        ("x,y\n$1.5,a\n$2,a\n€3,b\n", {}, "'€3' in row 4.*another currency"),
        ('x,y\n"2,125",a\n2.5,b\n1.75,b\n', {}, "'2,125' in row 2.*thousands=','"),
        ('x,y\n"$1,234",a\n$5,b\n', {}, "row 2.*thousands=','"),
        ('x,y\n"1,250.5",a\n3,b\nn.d.,b\n', {}, "'n.d.' in row 4"),
        ("x,y\na,1\nA,2\n", {}, "'A' and 'a'.*case='merge'"),
        ("x,y\nAabb,1\naabb,2\n", {}, "differ only in case"),
        ("x,y\nmHz,1\nMHz,2\n", {}, "differ only in case"),
        ("x,y\nLeeds,1\nLEEDS,2\n", {"case": "error"}, "differ only in case"),
        ("x,y\n12 kg,a\n15 kg,b\n17 kg,b\n", {}, r"row 2.*units=\['kg'\]"),
        ("x,y\n<0.5,a\n2,b\n3,c\n", {}, "'<0.5' in row 2.*kinds"),
        ('x,y\n"a\nb",1\nc,2\nd,3\ne,oops\n', {}, "'oops' in row 6"),
        ("x,y\n" + "1.5,2\n" * 6 + "9,12\n", {}, "Row 8.*sum of the rows above"),
        ("x,y,x \n1,2,3\n", {}, "Columns 1 and 3.*'x'.*duplicates='rename'"),
        ("5.1,3.5,a\n4.9,3.0,b\n", {}, "Row 1.*header_row=0"),
        ('x,y\n1,"a\n2,b\n', {}, "Row 2.*quote"),
        ("x,y\n".encode("utf-16"), {}, "encoding"),
        ("\n\n", {}, "empty"),
        (gzip.compress(text().encode())[:-20], {}, "gzip"),
        (parquet(CLEAN)[:-20], {}, "Parquet"),
        (workbook(a=[["x"]])[:-50], {}, "workbook"),
        (workbook(rows=[["x"], [1]]), {"sheet": "rowz"}, "no sheet 'rowz'.*'rows'"),
        (text(), {"kinds": {"doze": "number"}}, "no column 'doze'.*'dose'"),
        (text(), {"kinds": {"site": "number"}}, "'Zürich' in row 2.*must hold numbers"),
        (text(), {"kinds": {"site": "word"}}, "cannot be 'word'"),
        (text(), {"seperator": ";"}, "Did you mean 'separator'"),
        (text(), {"separator": ";;"}, "separator must be one"),
        (text(), {"encoding": "ansi-ish"}, "encoding must be"),
        (text(), {"decimal": ",", "thousands": ","}, "thousands must be"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_refusals(content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_names():
    assert read("x,x,X\n1,2,3\n", duplicates="rename").columns == ["x", "x_2", "X"]
    assert read(",'=x\n0,2\n").columns == ["unnamed_1", "=x"]
    assert read("\ufeff5.1,a\n", header_row=0).rows(named=True) == [{"x0": 5.1, "x1": "a"}]
    assert read("0,1,2\n5,6,7\n").columns == ["0", "1", "2"]
    assert read(text(), kinds={"dose": "ignored"}).columns == ["site", *HEADER[2:]]


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "1.5", 1.0, 1.5),
        ("", "word", None, "word"),
        ("01/02/2024", "01/13/2024", dt.date(2024, 1, 2), dt.date(2024, 1, 13)),
        ("2024-01-02", "2024-01-02 06:00", dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 2, 6)),
        ("1,234", "0,5", 1.234, 0.5),
    ],
)
def test_a_late_cell_decides_for_the_early_ones(early, late, first, last, pieces):
    content = "x;y\n" + f"{early};a\n" * 16 + f"{late};b\n"
    assert read(content)["x"].to_list() == [first] * 16 + [last]
    frames = gl.scan_table(io.StringIO(content)).frames()
    assert pl.concat(frames)["x"].to_list() == [first] * 16 + [last]


def test_paths(tmp_path, monkeypatch):
    path = tmp_path / "doses [1].csv"
    path.write_text(text(), encoding="utf-8")
    assert_frame_equal(gl.read_table(path), CLEAN)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"])))
    assert_frame_equal(gl.read_table("-"), CLEAN)
    with pytest.raises(ValueError, match=r"no file at.*Did you mean 'doses \[1\].csv'"):
        gl.read_table(tmp_path / "doses 1.csv")
    with pytest.raises(ValueError, match="only local files"):
        gl.read_table("file:///doses.csv")


@pytest.mark.parametrize("name", ["adult", "house_votes", "titanic", "vehicle"])
def test_public_tables_are_read_as_polars_reads_them(name):
    path = data_path(f"classification/{name}.csv")
    assert_frame_equal(gl.read_table(path), pl.read_csv(path, infer_schema_length=None))


class TestPrediction:
    @pytest.fixture
    def rows(self):
        rng = np.random.default_rng(0)
        return pl.DataFrame(
            {
                "Größe": rng.normal(size=60),
                "code": rng.choice(["007", "7", "NA"], 60),
                "ward": rng.integers(3, size=60),
                "seen": [
                    dt.date(2024, 1, 13) + dt.timedelta(int(d)) for d in rng.integers(9, size=60)
                ],
                "insured": rng.random(60) < 0.5,
            }
        )

    @pytest.fixture
    def model(self, rows):
        return gl.NaiveBayes(families={"ward": "categorical"}).fit(rows, np.arange(60) % 2)

    def test_one_row_is_read_like_many(self, rows, model, tmp_path):
        for i in range(6):
            rows[i].write_csv(tmp_path / "one.csv")
            found = model.predict_proba(tmp_path / "one.csv")
            np.testing.assert_array_equal(found, model.predict_proba(rows[i]))

    def test_names_match_in_any_case_order_and_composition(self, rows, model, tmp_path):
        retyped = rows.rename(lambda name: unicodedata.normalize("NFD", f" {name.upper()} "))
        retyped = retyped.select(retyped.columns[::-1]).with_columns(remark=pl.lit("1 or 2"))
        retyped.write_csv(tmp_path / "new.csv", separator=";", decimal_comma=True)
        for table in (retyped, tmp_path / "new.csv"):
            np.testing.assert_array_equal(model.predict_proba(table), model.predict_proba(rows))

    def test_a_name_that_two_columns_could_answer_to_is_refused(self, rows, model):
        twice = rows.rename({"code": "CODE"}).with_columns(Code=pl.lit("7"))
        with pytest.raises(ValueError, match="no column 'code'"):
            model.predict(twice)

    def test_words_are_refused_among_numbers_and_unseen_among_levels(self, rows, model, tmp_path):
        rows.with_columns(pl.lit("tall").alias("Größe")).write_csv(tmp_path / "a.csv")
        with pytest.raises(ValueError, match="'Größe' holds 'tall' in row 2"):
            model.predict(tmp_path / "a.csv")
        rows.with_columns(ward=pl.lit("ICU")).write_csv(tmp_path / "b.csv")
        with pytest.warns(UserWarning, match="'ICU' in column 'ward'"):
            model.predict(tmp_path / "b.csv")

    def test_other_columns_are_carried_as_text(self, rows, model):
        content = rows.with_columns(id=pl.lit("0042")).write_csv()
        assert read(content, schema=model._model.schema)["id"].unique().to_list() == ["0042"]
