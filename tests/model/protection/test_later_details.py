"""Personal details are found where the first rows show none, and a person's row is no header."""

import numpy as np
import polars as pl
import pytest

import genlearn as gl
from genlearn.core.messages import held_warnings
from genlearn.io.sources.opening import open_source
from genlearn.table.schema import Reading
from genlearn.table.screening import SCREENED_ROWS
from tests.model.protection import planted

LATE = {"contact": "email", "phone": "phone", "ref": "card", "notes": "text"}


@pytest.fixture(scope="module")
def sorted_table():
    people = planted.patients(6).rename(columns={"card": "ref"})
    late = pl.DataFrame({name: people[name].tolist() for name in (*LATE, "job")})
    first = late.clear(SCREENED_ROWS).with_columns(contact=pl.lit("none"), job=pl.lit("clerk"))
    table = pl.concat([first, late])
    rng, n = np.random.default_rng(0), len(table)
    return table.with_columns(x=rng.normal(size=n), email=rng.choice(["yes", "no", "maybe"], n))


@pytest.mark.parametrize("streamed", [False, True])
def test_details_after_the_first_rows_are_left_out_and_tell_people_apart(
    sorted_table, streamed, tmp_path
):
    sorted_table.write_parquet(tmp_path / "table.parquet")
    table = gl.scan_table(tmp_path / "table.parquet") if streamed else sorted_table
    with held_warnings() as notes:
        source = open_source(table, None, None, Reading(group="auto", personal="auto"), 1)
    assert dict(source.schema.details) == LATE and source.schema.people.key == "contact"
    assert [column.name for column in source.schema.columns] == ["job", "x", "email"]
    assert sum("personal details" in str(note) for note in notes) == 1


def test_a_classical_model_leaves_later_details_out(sorted_table):
    with held_warnings():
        model = gl.NaiveBayes().fit(sorted_table, sorted_table["x"].alias("y") > 0)
    assert model.personal_ == LATE


@pytest.mark.parametrize("first", ["Ann Lee,ann@lee.test,x,41", "Ann Lee,none,f,41"])
def test_a_persons_row_is_not_taken_for_the_header(first, tmp_path):
    rows = [f"P {i},p{i}@x.test,{'fm'[i % 2]},{20 + i}" for i in range(30)]
    (tmp_path / "t.csv").write_text("\n".join([first, *rows]))
    with pytest.raises(ValueError, match="header_row=0"):
        gl.read_table(tmp_path / "t.csv")
    assert len(gl.read_table(tmp_path / "t.csv", header_row=0)) == 31


@pytest.mark.parametrize("first", ["Kuru,f", "Kuru,1961-04-02", "Kuru,41 ", "flu,f"])
def test_a_private_fit_publishes_no_row_as_its_names(first, tmp_path):
    pytest.importorskip("opendp")
    (path := tmp_path / "t.csv").write_text("\n".join([first, *["flu,m", "cold,f"] * 500]))
    with pytest.raises(ValueError, match="header_row=0") as refusal:
        gl.PrivateDensity(epsilon=5).fit(path)
    assert not [cell for cell in ("Kuru", "1961", "41", "flu") if cell in str(refusal.value)]
    with held_warnings():
        model = gl.PrivateDensity(epsilon=5).fit(gl.scan_table(path, header_row=0))
    assert model.feature_names_in_.tolist() == ["x0", "x1"]
