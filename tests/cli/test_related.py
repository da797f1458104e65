"""Related tables through the commands and the audit."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import genlearn as gl
from tests.model.related.shop import orphans, shop

FILES = "real/customers.csv real/orders.csv real/countries.csv"


@pytest.fixture
def real(genlearn):
    tables = shop()
    del tables["lines"]
    sizes = pl.Series("household", ["1", "2", "3", "4", "5+"] * 30)
    tables["customers"] = tables["customers"].with_columns(sizes)
    Path("real").mkdir()
    for name, table in tables.items():
        table.write_csv(f"real/{name}.csv")
    return tables


def test_a_folder_is_written_with_its_keys_and_the_model_draws_more(genlearn, real):
    line = f"synthesize {FILES} --output new --no-trees --save shop.json --report audit.html"
    result = genlearn(line)
    assert result.status == 0, result.err
    assert "orders.customer_id -> customers.customer_id" in result.out
    assert "the tables and their keys" in Path("audit.html").read_text("utf-8")
    assert genlearn("sample shop.json --scale 2 --given tier=gold --output more").status == 0
    for folder, n in (("new", 150), ("more", 300)):
        new = {path.stem: gl.read_table(path) for path in Path(folder).iterdir()}
        assert new.keys() == real.keys() and len(new["customers"]) == n
        assert orphans(new, "orders", ["customer_id"], "customers", ["customer_id"]) == 0
        assert set(new["customers"]["household"]) == {"1", "2", "3", "4", "5+"}
    assert set(new["customers"]["tier"]) == {"gold"}
    assert genlearn("show shop.json --json").json["kept"] == ["countries"]


def test_show_says_how_many_rows_of_each_table_the_trees_saw(genlearn, real):
    tables = {name: real[name].drop("email", strict=False) for name in ("customers", "orders")}
    gl.save(gl.RelatedDensity(trees=True, effort=0.1, random_state=0).fit(tables), "shop.json")
    seen = genlearn("show shop.json --json").json["rows_learnt_from"]
    assert seen == {name: len(table) for name, table in tables.items()}
    assert "learnt from:\n  customers: 150 rows\n" in genlearn("show shop.json").out


def test_near_copies_of_related_tables_are_not_written(genlearn, real, monkeypatch):
    """Only a holdout shows these, as no value recurs."""

    def fit_copier(self, tables):
        noise = np.random.default_rng(0).normal(0, 0.01, len(tables["people"]))
        people = tables["people"].with_columns(pl.col("a", "b", "c") + noise)
        self.sample = lambda rng: tables | {"people": people}
        return fit(self, tables)

    fit, rows = gl.RelatedDensity.fit, np.random.default_rng(1).normal(size=(200, 3))
    pl.DataFrame(rows, list("abc")).with_row_index("person_id").write_csv("people.csv")
    pl.DataFrame({"person_id": np.arange(400) % 200}).write_csv("calls.csv")
    line = "synthesize people.csv calls.csv --no-trees --key calls.person_id->people.person_id -o"
    assert "held-out" in genlearn(f"{line} new").out
    monkeypatch.setattr(gl.RelatedDensity, "fit", fit_copier)
    refused = genlearn(f"{line} copies")
    assert refused.status == 1 and "who was in the real table" in refused.err
    assert not Path("copies").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--output"),
        ("--output real", "would overwrite"),
        ("--output new.csv", "needs a folder"),
        ("--output new --rows 5", "--rows is for one table"),
        ("--output new --scale 0", "scale must be"),
        ("--output new --key sales.id->orders.id", "unknown table 'sales'"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(genlearn, real, flags, message):
    assert message in genlearn(f"synthesize {FILES} {flags}").error
    assert not Path("new").exists()


def test_the_audit_compares_ordered_types_with_other_levels():
    def tables(*levels):
        grades = pl.Series("grade", [*levels] * 12, pl.Enum(levels))
        return {"pupils": pl.DataFrame([grades]), "rooms": {"size": range(24)}}

    assert gl.audit(tables("a", "b", "c"), tables("a", "b")).tables["pupils"].safe


def test_the_audit_finds_orphans_lost_dependence_and_copies(real):
    real["orders"] = real["orders"].drop("placed")
    keys = real["orders"]["customer_id"].shuffle(0)
    dealt = real["orders"].with_columns(keys.scatter(range(len(keys) // 10), 1))
    result = gl.audit(real, real | {"orders": dealt})
    line = result.keys.filter(pl.col("key").str.starts_with("orders")).row(0, named=True)
    assert line["broken"] == (len(keys) // 10) / len(keys) and line["real_broken"] == 0
    assert result.pairs.row(0)[1:3] == ("tier", "total")
    assert any("no parent" in warning for warning in result.warnings)
    assert not result.safe and "email" in result.reasons[0]
