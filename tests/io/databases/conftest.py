import contextlib
import functools
import os
import sqlite3
import uuid

import psycopg
import pytest
import sqlalchemy as sa

from tests.cli.running import in_process


class Files:
    """Makes SQLite databases, and looks into them with the driver alone."""

    def __init__(self, folder):
        self.folder = folder

    def new(self, script=""):
        address = str(self.folder / f"{uuid.uuid4().hex[:8]}.sqlite")
        if script:
            with contextlib.closing(sqlite3.connect(address)) as connection:
                connection.executescript(script)
        return address

    def ask(self, address, query):
        with contextlib.closing(sqlite3.connect(address)) as connection, connection:
            connection.execute("PRAGMA foreign_keys = ON")
            return connection.execute(query).fetchall()

    def definition(self, address):
        if not os.path.exists(address):  # noqa: PTH110
            return []
        return sorted(self.ask(address, "SELECT name, sql FROM sqlite_master"), key=str)


class Server:
    """The same for PostgreSQL."""

    def __init__(self, address):
        self.address, self.names = address, []

    def new(self, script=""):
        self.names.append(f"genlearn_{uuid.uuid4().hex[:8]}")
        self.ask(self.address, f"CREATE DATABASE {self.names[-1]}")
        url = sa.make_url(self.address).set(database=self.names[-1])
        address = url.render_as_string(hide_password=False)
        if script:
            self.ask(address, script)
        return address

    def ask(self, address, query):
        with psycopg.connect(address, autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    def definition(self, address):
        queries = (
            "SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid) FROM pg_constraint"
            " WHERE connamespace = 'public'::regnamespace",
            "SELECT table_name, column_name, udt_name, is_nullable, column_default, is_identity,"
            " numeric_scale, character_maximum_length, generation_expression"
            " FROM information_schema.columns WHERE table_schema = 'public'",
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
        )
        return sorted((row for query in queries for row in self.ask(address, query)), key=str)


@pytest.fixture
def sqlite(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def postgresql():
    if not os.environ.get("GENLEARN_POSTGRES"):
        pytest.skip("GENLEARN_POSTGRES names no PostgreSQL server; .ci/postgres starts one")
    server = Server(os.environ["GENLEARN_POSTGRES"])
    yield server
    for name in server.names:
        server.ask(server.address, f"DROP DATABASE {name}")


@pytest.fixture(params=["sqlite", "postgresql"])
def databases(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def genlearn(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return functools.partial(in_process, capsys)
