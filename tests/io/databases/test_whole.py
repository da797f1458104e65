"""Reading a database with its keys, and writing another like it."""

from pathlib import Path

import polars as pl
import pytest

from genlearn.io.databases.addresses import database_at
from genlearn.io.databases.reading import read_database
from genlearn.io.databases.writing import rehearse, write_database

TABLES = """
CREATE TABLE teams (id INTEGER PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE, head INTEGER {head});
CREATE TABLE "staff 5%" (
    id INTEGER PRIMARY KEY,
    team INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
    boss INTEGER REFERENCES "staff 5%" (id),
    pay NUMERIC(8, 2) DEFAULT 1 CHECK (pay <> 13),
    yearly NUMERIC GENERATED ALWAYS AS (12 * pay) STORED,
    hired TIMESTAMP
);
CREATE TABLE shifts ("Who" INTEGER REFERENCES "staff 5%", day DATE, PRIMARY KEY ("Who", day));
CREATE TABLE breaks (who INTEGER, day DATE, FOREIGN KEY (who, day) REFERENCES shifts);
CREATE INDEX by_day ON breaks (day);
"""
ROWS = """
INSERT INTO teams VALUES (1, 'it''s', NULL), (2, '', NULL);
INSERT INTO "staff 5%" (id, team, boss, pay, hired) VALUES
    (2, 1, NULL, 10.25, '2020-01-02T03:04:05'), (1, 2, 2, 7, NULL);
UPDATE teams SET head = 3 - id;
INSERT INTO shifts VALUES (1, '2024-02-29');
INSERT INTO breaks VALUES (1, '2024-02-29');
"""
NAMES = ["teams", '"staff 5%"', "shifts", "breaks"]


def office(databases, rows=ROWS):
    """With a cycle, a table that refers to itself and a composite key."""
    head = 'REFERENCES "staff 5%" (id)'
    if hasattr(databases, "folder"):
        return databases.new(TABLES.format(head=head.upper()) + rows)
    cycle = f"ALTER TABLE teams ADD FOREIGN KEY (head) {head};"
    return databases.new(TABLES.format(head="") + cycle + rows)


def row_by_row(tables):
    """In an order that no foreign key would allow by itself."""
    return [(name, row) for name in sorted(tables) for row in tables[name].iter_slices(1)]


def contents(databases, address):
    return [databases.ask(address, f"SELECT * FROM {name} ORDER BY 1") for name in NAMES]


def test_declared_keys_are_read(databases):
    _, design = read_database(database_at(office(databases)))
    assert set(design.keys.texts) == {
        "primary teams.id",
        "unique teams.name",
        "primary staff 5%.id",
        "primary shifts.(Who, day)",
        "teams.head -> staff 5%.id",
        "staff 5%.team -> teams.id",
        "staff 5%.boss -> staff 5%.id",
        "shifts.Who -> staff 5%.id",
        "breaks.(who, day) -> shifts.(Who, day)",
    }


@pytest.mark.parametrize("prepared", [False, True])
def test_schema_and_cells_arrive_as_they_were(databases, prepared):
    source = office(databases)
    target = office(databases, rows="") if prepared else databases.new()
    tables, design = read_database(database_at(source))
    before = databases.definition(target)
    rehearse(database_at(target), design)
    assert databases.definition(target) == before
    write_database(database_at(target), design, row_by_row(tables))
    assert databases.definition(target) == databases.definition(source)
    assert contents(databases, target) == contents(databases, source)


@pytest.mark.parametrize("change", [{"team": 9}, {"pay": 13.0}, {"id": 1}], ids=str)
def test_a_broken_constraint_leaves_nothing(databases, tmp_path, change):
    source, target = office(databases), databases.new()
    tables, design = read_database(database_at(source))
    tables["staff 5%"] = tables["staff 5%"].with_columns(**change)
    files = set(tmp_path.iterdir())
    with pytest.raises(ValueError, match=r"^[^\n]*staff 5%|CHECK") as raised:
        write_database(database_at(target), design, row_by_row(tables))
    assert str(raised.value).endswith("Nothing was written.")
    assert databases.definition(target) == [] and set(tmp_path.iterdir()) == files


def test_new_numbers_come_within_the_bounds_that_checks_set(databases):
    source = databases.new("""
        CREATE TABLE t (
            a INTEGER CHECK (a BETWEEN -3 AND 5), "B" DOUBLE PRECISION CHECK ("B" > 0.5), c INTEGER,
            CHECK (c < 0 OR a < 9)
        );
        INSERT INTO t VALUES (1, 1, 1);
    """)
    target, (_, design) = databases.new(), read_database(database_at(source))
    new = pl.DataFrame({"a": [-4, -2, 5, 6], "B": [0.5, None, 0.75, 2.0], "c": [1, 2, 3, 4]})
    write_database(database_at(target), design, [("t", new)])
    written = databases.ask(target, "SELECT * FROM t ORDER BY c")
    assert written == [(-2, 0.75, 1), (-2, None, 2), (5, 0.75, 3), (5, 2.0, 4)]


def test_an_interruption_leaves_an_existing_database_as_it_was(databases):
    tables, design = read_database(database_at(office(databases)))
    target = databases.new("CREATE TABLE mine (n INTEGER); INSERT INTO mine VALUES (1);")
    before = databases.definition(target)

    def interrupted():
        yield from row_by_row(tables)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_database(database_at(target), design, interrupted())
    assert databases.definition(target) == before


def test_neither_the_source_nor_a_table_with_rows_is_written_to(databases):
    source = office(databases)
    tables, design = read_database(database_at(source))
    used = office(databases, rows="INSERT INTO teams VALUES (7, 'mine', NULL);")
    other = databases.new("CREATE TABLE teams (id INTEGER)")
    for target, said in [(source, "is the source"), (used, "holds rows"), (other, "lacks 'name'")]:
        with pytest.raises(ValueError, match=said):
            write_database(database_at(target), design, row_by_row(tables))
    assert contents(databases, used) == [[(7, "mine", None)], [], [], []]


def test_sqlite_keeps_views_and_triggers_and_no_documents(sqlite):
    source = sqlite.new("""
        CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, photo BLOB, notes JSON NOT NULL);
        CREATE TABLE log (n INTEGER);
        CREATE VIEW v AS SELECT id FROM t;
        CREATE TRIGGER logged AFTER INSERT ON t BEGIN INSERT INTO log VALUES (new.id); END;
        CREATE VIRTUAL TABLE words USING fts5(word);
        INSERT INTO t VALUES (5, x'01', '{"name": "Ann"}');
        INSERT INTO words VALUES ('Ann');
    """)
    target, before = sqlite.new(), Path(source).read_bytes()
    with pytest.warns(UserWarning, match="Virtual|t.photo', 't.notes"):
        tables, design = read_database(database_at(source))
    write_database(database_at(target), design, tables.items())
    assert sqlite.definition(target) == sqlite.definition(source)
    assert sqlite.ask(target, "SELECT * FROM t, log") == [(5, None, "{}", 5)]
    assert b"Ann" not in Path(target).read_bytes() and Path(source).read_bytes() == before


def test_postgresql_keeps_its_own_types_and_advances_sequences(postgresql):
    source = postgresql.new("""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE SCHEMA lists;
        CREATE TABLE lists.places (code BYTEA PRIMARY KEY);
        CREATE TABLE t (
            id INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ticket SERIAL, mood mood, u UUID,
            at TIMESTAMPTZ, clock TIME, span INTERVAL, x REAL, place BYTEA REFERENCES lists.places
        );
        INSERT INTO lists.places VALUES ('\\x00ff');
        INSERT INTO t OVERRIDING SYSTEM VALUE VALUES (
            40, 70, 'glad', gen_random_uuid(), '2024-01-01 12:00+05', '08:30', '36 hours', 0.1,
            '\\x00ff'
        );
    """)
    target = postgresql.new()
    tables, design = read_database(database_at(source))
    assert tables["t"]["x"].to_list() == [0.1] and tables["t"]["span"].dtype == pl.Duration
    write_database(database_at(target), design, tables.items())
    assert postgresql.definition(target) == postgresql.definition(source)
    assert postgresql.ask(target, "TABLE t") == postgresql.ask(source, "TABLE t")
    assert postgresql.ask(target, "INSERT INTO t DEFAULT VALUES RETURNING id, ticket") == [(41, 71)]


def test_keys_cross_from_one_kind_of_database_to_the_other(sqlite, postgresql):
    for source, target in [(sqlite, postgresql), (postgresql, sqlite)]:
        tables, design = read_database(database_at(office(source)))
        copy = database_at(target.new())
        with pytest.warns(UserWarning, match="CHECK"):
            write_database(copy, design, row_by_row(tables))
        copied, copied_design = read_database(copy)
        assert set(copied_design.keys.texts) == set(design.keys.texts)
        assert {n: t.rows() for n, t in copied.items()} == {n: t.rows() for n, t in tables.items()}
