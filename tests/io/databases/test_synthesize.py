"""`genlearn synthesize`, from and into databases."""

import socket
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from tests.support import data_path

TABLES = """
CREATE TABLE "Customers" (
    id INTEGER PRIMARY KEY, age INTEGER NOT NULL CHECK (age >= 18), member BOOLEAN NOT NULL,
    referrer INTEGER REFERENCES "Customers", note TEXT DEFAULT 'none', last_order INTEGER {last}
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer INTEGER NOT NULL REFERENCES "Customers",
    day DATE NOT NULL, total NUMERIC(8, 2) CHECK (total > 0)
);
CREATE TABLE refunds (id INTEGER PRIMARY KEY REFERENCES orders, reason TEXT);
"""


def shop(databases, n=120):
    """With a cycle, a table that refers to itself and one without rows."""
    rng = np.random.default_rng(0)
    customers = [
        f"({i}, {rng.integers(18, 80)}, {rng.random() < 0.4}, "
        f"{rng.integers(1, i) if i > 1 and rng.random() < 0.3 else 'NULL'}, 'real', NULL)"
        for i in range(1, n + 1)
    ]
    days = np.datetime64("2024-01-01") + rng.integers(300, size=2 * n)
    orders = [
        f"({i}, {rng.integers(1, n + 1)}, '{day}', {1 + rng.gamma(3, 9):.2f})"
        for i, day in enumerate(days, 1)
    ]
    rows = f"""
        INSERT INTO "Customers" VALUES {", ".join(customers)};
        INSERT INTO orders VALUES {", ".join(orders)};
        UPDATE "Customers" SET last_order = (
            SELECT max(id) FROM orders WHERE customer = "Customers".id
        );
    """
    if hasattr(databases, "folder"):
        return databases.new(TABLES.format(last="REFERENCES orders") + rows)
    cycle = 'ALTER TABLE "Customers" ADD FOREIGN KEY (last_order) REFERENCES orders;'
    return databases.new(TABLES.format(last="") + cycle + rows)


def test_a_database_gets_a_stand_in_with_its_schema(databases, genlearn):
    source, target = shop(databases), databases.new()
    options = "--no-trees --scale 2 --ignore note --save m.json --report r.html"
    done = genlearn(f"synthesize {options}", source, "-o", target)
    assert done.status == 0, done.err
    assert "orders.customer -> Customers.id" in done.out
    assert databases.definition(target) == databases.definition(source)
    asked = 'SELECT count(*), count(referrer), count(last_order), max(note) FROM "Customers"'
    ((customers, referred, ordered, note),) = databases.ask(target, asked)
    assert (customers, note) == (240, "none") and referred > 20 and ordered > 120
    joined = 'SELECT day, total FROM orders JOIN "Customers" ON customer = "Customers".id'
    new = databases.ask(target, joined)
    assert [(len(new),)] == databases.ask(target, "SELECT count(*) FROM orders")
    assert 380 < len(new) < 580 and len(set(new) & set(databases.ask(source, joined))) < 5
    assert {len(str(day)) for day, _ in new} == {10}
    if "://" in source and (password := sa.make_url(source).password):
        written = Path("m.json").read_text() + Path("r.html").read_text("utf-8")
        assert password not in written + done.out + done.err
    assert "already holds rows" in genlearn("synthesize", source, "-o", target).error
    assert "is the source" in genlearn("synthesize", source, "-o", source).error


def test_one_table_goes_into_a_database(databases, genlearn):
    source, target = shop(databases), databases.new()
    line = "synthesize --table orders --ignore id,customer --no-trees -n 50"
    done = genlearn(line, source, "-o", target)
    assert done.status == 0, done.err
    assert databases.ask(target, "SELECT count(day), count(total) FROM orders") == [(50, 50)]
    assert "already holds rows" in genlearn(line, source, "-o", source).error


def test_undeclared_keys_are_sought_and_a_folder_gets_a_file_a_table(sqlite, genlearn):
    source = sqlite.new(f"""
        ATTACH '{shop(sqlite)}' AS shop;
        CREATE TABLE customers AS SELECT id AS customer_id, age FROM shop.Customers;
        CREATE TABLE orders AS SELECT customer AS customer_id, total FROM shop.orders;
    """)
    done = genlearn("synthesize --no-trees -o new", source)
    assert "orders.customer_id -> customers.customer_id" in done.out, done.err
    customers, orders = (pl.read_csv(f"new/{name}.csv") for name in ("customers", "orders"))
    assert set(orders["customer_id"]) <= set(customers["customer_id"])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "add --table"),
        ("-o new.csv", "add --table"),
        ("-o new.db --ignore orders.customer", "part of a key"),
        ("-o new.db --ignore orders.totl", "Did you mean 'orders.total'?"),
        ("-o new.db --sheet a", "--sheet is for one table"),
        ("-o new.db --table order", "no table 'order'"),
        ("-o new.db --key orders.customer->clients.id", "unknown table 'clients'"),
        ("-o new.db --report new.db", "Name two files"),
        ("-o new.db --table orders --epsilon 1", "to a file"),
        ("-o absent/new.db", "folder does not exist"),
        ("-o postgresql://ann:hunter2@127.0.0.1:{port}/shop", "Cannot open postgresql://ann@"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(sqlite, genlearn, line, said):
    source = shop(sqlite)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    error = genlearn(f"synthesize {line.format(port=port)}", source).error
    assert said in error and "hunter2" not in error
    assert [path.name for path in Path().iterdir()] == [Path(source).name]


def test_postgresql_takes_the_grocery_tables_with_its_constraints_on(postgresql, genlearn):
    paths, target = sorted(map(str, data_path("related/grocery").iterdir())), postgresql.new()
    done = genlearn("synthesize", *paths, "-o", target)
    assert done.status == 0, done.err
    declared = """
        SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint
        WHERE contype = 'f' AND convalidated AND NOT condeferrable
    """
    assert set(postgresql.ask(target, declared)) >= {
        ("baskets", "households"),
        ("items", "baskets"),
        ("items", "products"),
        ("campaigns", "households"),
        ("coupon_redemptions", "households"),
        ("coupon_redemptions", "campaign_descriptions"),
        ("campaigns", "campaign_descriptions"),
    }
    assert postgresql.ask(target, "SELECT count(*) FROM households") == [(350,)]
    joined = "items JOIN baskets USING (basket_id) JOIN products USING (product_id)"
    counts = f"SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM {joined})"
    ((items, with_parents),) = postgresql.ask(target, counts)
    assert items == with_parents > 20_000


def test_new_cells_fit_the_types_of_postgresql(postgresql, genlearn):
    source = postgresql.new("""
        SELECT setseed(0.5);
        CREATE TYPE tier AS ENUM ('basic', 'gold');
        CREATE TABLE users (
            id UUID PRIMARY KEY, first_name VARCHAR(5) NOT NULL, email VARCHAR(16) NOT NULL UNIQUE,
            tier tier, joined TIMESTAMPTZ NOT NULL, settings JSONB NOT NULL, address INET,
            born DATE, phone CHAR(12), home POINT
        );
        CREATE TABLE calls (
            id SERIAL PRIMARY KEY, caller UUID NOT NULL REFERENCES users, at TIME, took INTERVAL,
            stars SMALLINT CHECK (stars BETWEEN 1 AND 5), price NUMERIC(3, 2), token UUID, fee MONEY
        );
        INSERT INTO users SELECT
            md5(i::text)::uuid,
            (ARRAY['Anna', 'John', 'Mary', 'Paul', 'Emma', 'Mark', 'Lisa', 'James'])[1 + i % 8],
            'u' || i || '@firm.com', (ARRAY['basic', 'gold'])[1 + (random() < 0.3)::int]::tier,
            timestamptz '2024-01-01 00:00Z' + random() * interval '300 days',
            jsonb_build_object('pin', i), inet '10.0.0.0' + (random() * 16e6)::int,
            date '1960-01-01' + (random() * 15000)::int, '555-010-' || 1000 + 7 * i, point(i, i)
        FROM generate_series(1, 150) AS i;
        INSERT INTO calls (caller, at, took, stars, price, token, fee) SELECT
            md5((1 + floor(random() * 150))::text)::uuid,
            time '00:00' + floor(random() * 86400) * interval '1 second',
            floor(random() * 900) * interval '1 second', 1 + floor(random() * 5), random() * 9.99,
            md5('t' || i)::uuid, (random() * 2000)::numeric::money
        FROM generate_series(1, 400) AS i;
    """)
    target = postgresql.new()
    done = genlearn("synthesize --no-trees --scale 3", source, "-o", target)
    assert done.status == 0, done.err
    assert postgresql.ask(target, "SELECT count(DISTINCT email) FROM users") == [(450,)]
    for column in ("id", "email", "settings::text"):
        real, new = (postgresql.ask(x, f"SELECT {column} FROM users") for x in (source, target))
        assert set(real).isdisjoint(new)
