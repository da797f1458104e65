"""A kind of link is one file: this one adds a column that is another's remainder."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

import genlearn as gl
from genlearn.core.records import record
from genlearn.rules import base


@record("last_digit")
@dataclass(frozen=True, eq=False)
class LastDigit(base.Link):
    """The first cell is the last digit of the second."""

    def broken(self, rows):
        return abs(rows[:, self.cells[0]] - rows[:, self.cells[1]] % 10) > 0

    def deduce(self, rows, limits):
        digit, number = self.cells
        at = np.isnan(rows[:, digit]) & ~np.isnan(rows[:, number])
        rows[at, digit] = rows[at, number] % 10
        return [digit] * bool(at.any())

    def fixes(self, known):
        digit, number = self.cells
        return digit if number in known and digit not in known else None

    @property
    def derived(self):
        return self.cells[0]

    @classmethod
    def find(cls, columns, known):
        pairs = [(a, b) for a in columns.numbers for b in columns.numbers if a != b]
        links = [cls(f"{columns.name(a)} ends {columns.name(b)}", (a, b)) for a, b in pairs]
        stated = [link.cells for link in known if isinstance(link, cls)]
        return [x for x in links if x.cells not in stated and not x.broken(columns.rows).any()]

    @classmethod
    def parse(cls, rule, known):
        found = re.fullmatch("(.+) ends (.+)", rule.text)
        return [cls(rule.text, rule.pair(*found.groups()))] if found else []


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    # As `kind_of_link(50)` would, but only for these tests.
    monkeypatch.setitem(base.KINDS, 50, LastDigit)


NUMBER = np.random.default_rng(0).integers(100, 100_000, 200)
TABLE = {"number": NUMBER, "digit": NUMBER % 10}


@pytest.mark.parametrize("links", ["auto", ["digit ends number"]])
def test_it_is_found_or_stated_then_kept_and_saved(links, tmp_path):
    gl.save(gl.AutoDensity(links=links, random_state=0).fit(TABLE), tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    assert model.links_ == ["digit ends number"]
    new = model.sample(300, rng=0)
    assert (new["digit"] == new["number"] % 10).all()
    assert model.impute({"number": [1234, 77], "digit": [None, 7]})["digit"].to_list() == [4, 7]


def test_a_row_that_breaks_a_stated_one_is_named():
    with pytest.raises(ValueError, match="'number ends digit' is broken: in row 0"):
        gl.AutoDensity(links=["number ends digit"]).fit(TABLE)


def test_a_turn_that_is_taken_is_refused():
    with pytest.raises(ValueError, match="cannot have turn 10, which is Identity's"):
        base.kind_of_link(10)(LastDigit)
