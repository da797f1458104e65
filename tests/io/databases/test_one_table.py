"""`table=` and `--table`."""

import datetime
import socket
import sys
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa

import genlearn as gl

VISITS = """
CREATE TABLE visits (
    id INTEGER PRIMARY KEY, dose NUMERIC(5, 2), ward TEXT, day DATE, seen TIMESTAMP, well BOOLEAN
);
INSERT INTO visits VALUES
    (2, 3, 'NA', NULL, '2024-03-01 08:30:00', false),
    (1, 1.25, '007', '2024-02-29', '2024-02-29 23:59:59', true);
CREATE VIEW doses AS SELECT dose FROM visits WHERE well;
CREATE TABLE "a ""b""; 5% :c" ("select" INTEGER, "x %(y)s ?" TEXT, "^z$" TEXT);
INSERT INTO "a ""b""; 5% :c" VALUES (1, 'it''s', '2024-01-01');
CREATE TABLE nobody (n INTEGER);
"""
COUNTED = """
CREATE TABLE counted (i INTEGER PRIMARY KEY, x DOUBLE PRECISION, y TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600)
INSERT INTO counted SELECT i, i % 7 + 10 * (i % 2), CASE i % 2 WHEN 0 THEN 'a' ELSE 'b' END FROM n;
CREATE TABLE other (n INTEGER);
"""


def test_columns_come_typed_and_rows_in_the_order_of_their_key(databases):
    address = databases.new(VISITS)
    assert gl.read_table(address, table="visits").rows() == [
        (1, 1.25, "007", datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 23, 59, 59), 1),
        (2, 3.0, "NA", None, datetime.datetime(2024, 3, 1, 8, 30), False),
    ]
    assert gl.read_table(address, table="visits")["well"].dtype == pl.Boolean
    assert gl.read_table(address, table="doses").rows() == [(1.25,)]
    assert gl.read_table(address, table="nobody").schema == {"n": pl.Int64}


def test_names_are_quoted(databases):
    table = gl.read_table(databases.new(VISITS), table='a "b"; 5% :c')
    assert table.columns == ["select", "x %(y)s ?", "^z$"]
    assert table.row(0)[:2] == (1, "it's")


def test_a_scan_comes_in_batches_and_sees_one_state(databases, monkeypatch):
    monkeypatch.setattr("genlearn.io.databases.base.BATCH_CELLS", 1)
    address = databases.new(COUNTED)
    scan = gl.scan_table(address, table="counted")
    databases.ask(address, "DELETE FROM counted")
    assert [frame.height for frame in scan.frames()] == [256, 256, 88]
    assert scan.collect()["i"].to_list() == list(range(1, 601))


def test_sqlite_cells_count_for_more_than_declared_types(sqlite):
    address = sqlite.new("""
        CREATE TABLE t (a INTEGER, b INTEGER, c DATE, d BOOLEAN, e);
        INSERT INTO t VALUES (1, 1, '2024-01-01', 1, x'00ff'), (2.5, 'NA', 'soon', 2, NULL);
    """)
    assert gl.read_table(address).rows() == [
        (1.0, 1, "2024-01-01", 1, "00ff"),
        (2.5, None, "soon", 2, None),
    ]


def test_commands_read_a_table_and_keep_no_password(databases, genlearn):
    address = databases.new(COUNTED)
    options = "--table counted --ignore i -t y --model naive -o m.json --report r.html"
    trained = genlearn(f"train {options}", address)
    assert trained.status == 0, trained.err
    decided = genlearn("predict --table counted --keep y m.json", address).rows
    assert len(decided) == 600 and (decided["decision"] == decided["y"]).all()
    if "://" in address and (password := sa.make_url(address).password):
        written = Path("m.json").read_text() + Path("r.html").read_text("utf-8")
        assert password not in written + trained.out + trained.err


def test_an_unknown_or_unnamed_table_is_one_line(databases, genlearn):
    address = databases.new(VISITS)
    error = genlearn("fit --table visit -c dose", address).error
    assert "no table 'visit'" in error and "Did you mean 'visits'?" in error
    assert "Name one with --table" in genlearn("fit -c dose", address).error


def test_a_damaged_file_is_one_line(tmp_path):
    (tmp_path / "a.db").write_bytes(b"SQLite format 3\0" + b"x" * 200)
    with pytest.raises(ValueError, match=r"a\.db' \(file is not a database\)"):
        gl.read_table(tmp_path / "a.db")


@pytest.fixture
def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("postgresql://ann:hunter2@{}/shop", "Cannot open postgresql://ann@127.0.0.1"),
        ("postgres://ann@{}/shop?password=hunter2", "Connection refused"),
        ("postgresql://ann:a@hunter2@{}/shop", "%40"),
        ("postgresql:/ann:hunter2@{}/shop", "URL cannot be read"),
        ("mysql://ann:hunter2hunter2hunter2hunter2hunter2hunter2hunter2@{}/shop", "PostgreSQL"),
    ],
)
def test_an_unreachable_server_is_one_line_with_no_password(genlearn, closed_port, form, said):
    error = genlearn("fit -c x --table t", form.format(f"127.0.0.1:{closed_port}")).error
    assert said in error and "hunter2" not in error


def test_a_wrong_password_is_not_shown(postgresql):
    url = sa.make_url(postgresql.address).set(database="absent", password="hunter2")
    with pytest.raises(ValueError, match="Cannot open") as raised:
        gl.read_table(url.render_as_string(hide_password=False))
    assert "hunter2" not in str(raised.value) and raised.value.__suppress_context__


def test_the_missing_extra_is_named(sqlite, monkeypatch):
    monkeypatch.setitem(sys.modules, "genlearn.io.databases.sqlite", None)
    with pytest.raises(ImportError, match="sql extra"):
        gl.read_table(sqlite.new(VISITS), table="visits")


def test_a_misplaced_url_is_not_repeated_with_its_password(genlearn, closed_port):
    url = f"postgresql://ann:hunter2@127.0.0.1:{closed_port}/shop"
    for line in ("fit a.csv -c x", "fit a.csv -c x --report", "show", "sample m.json -n"):
        result = genlearn(line, url)
        assert result.status and "hunter2" not in result.err


def test_a_file_of_rows_never_replaces_a_database(sqlite, genlearn):
    source, other = sqlite.new(COUNTED), sqlite.new(VISITS)
    assert "names a database" in genlearn("impute --table counted", source, "-o", other).error
    assert sqlite.ask(other, "SELECT count(*) FROM visits") == [(2,)]
