from pathlib import Path

import pandas as pd
import pytest

import genlearn as gl
from genlearn.evaluation.audit.stand_in import StandIn
from genlearn.table.schema import Reading
from tests.rules.tables import ORDER_LINKS, assert_keeps_order_links, orders


def test_synthesize_writes_rows_and_an_audit(genlearn):
    table = orders(200)
    table.loc[0, ["town", "county"]] = "t13", "c4"
    table.to_csv("orders.csv", index=False)
    result = genlearn("synthesize orders.csv -o new.csv --report a.html -n 700 --link", "parts > 0")
    new = pd.read_csv("new.csv")
    assert len(new) == 700 and list(new) == list(table)
    assert_keeps_order_links(new)
    assert all(link in result.out for link in (*ORDER_LINKS, "parts > 0"))
    assert "held out" in result.out and "no guarantee of privacy" in result.out
    assert "'town': 1 level(s) of fewer than 5" in result.out and "t13" not in set(new.town)
    assert "closer" in Path("a.html").read_text().lower()


@pytest.mark.parametrize("visits", [1, 2])
def test_enough_rows_are_set_aside_for_the_audit(tmp_path, visits):
    table = orders(50)[["parts", "labour"]].assign(person=[i // visits for i in range(50)])
    table.to_csv(tmp_path / "few.csv", index=False)
    reading = Reading(group="person" if visits > 1 else None)
    for seed in range(3):
        stand_in = StandIn.of(gl.scan_table(tmp_path / "few.csv"), None, False, seed, 1, reading)
        assert len(stand_in.held) >= 10 and len(stand_in.held) + len(stand_in.learnt) == 50
        assert not set(stand_in.held["person"]) & set(stand_in.learnt["person"])


def test_synthesize_pipes_rows_alone_and_spares_none_of_few(genlearn):
    orders(30)[["parts", "labour"]].to_csv("few.csv", index=False)
    result = genlearn("synthesize few.csv")
    assert result.rows.shape == (30, 2) and "none are held out" in result.err
    assert "is broken: in row" in genlearn("synthesize few.csv --link parts<=labour").error


def test_train_with_no_target(genlearn):
    orders(80).to_csv("orders.csv", index=False)
    result = genlearn("train orders.csv -o density.json")
    assert "no --target" in result.err and "AutoDensity, fitted on 80 rows" in result.out
    assert set(genlearn("show density.json --json").json["links"]) == ORDER_LINKS
    assert_keeps_order_links(genlearn("sample density.json -n 50").rows)
    assert_keeps_order_links(genlearn("sample density.json -n 50 --no-empty-cells").rows, False)
    assert "--target" in genlearn("train orders.csv -o x.json --model lda").error


@pytest.mark.parametrize(("flag", "generator"), [("--trees", "chain"), ("--no-trees", "mixture")])
def test_trees_can_be_asked_for_or_left_out(genlearn, flag, generator):
    orders(80)[["parts", "labour", "town"]].to_csv("orders.csv", index=False)
    genlearn("train orders.csv -o density.json", flag)
    assert gl.load("density.json").generator_ == generator
    assert generator in genlearn("synthesize orders.csv -o new.csv", flag).out
    refusal = genlearn("train orders.csv -t town -o x.json --model lda", flag).error
    assert f"{flag} is for --model auto" in refusal


def test_rows_that_fail_the_audit_are_written_only_by_force(genlearn, monkeypatch):
    orders(200).to_csv("orders.csv", index=False)
    Path("new.csv").write_text("earlier")
    monkeypatch.setattr(StandIn, "audited", lambda self, *_: self.learnt)
    refusal = genlearn("synthesize orders.csv -o new.csv --no-trees").error
    assert "fail the audit. Real" in refusal and "--force" in refusal
    assert Path("new.csv").read_text() == "earlier"
    forced = genlearn("synthesize orders.csv -o new.csv --no-trees --force")
    assert "Not safe" in forced.out and len(pd.read_csv("new.csv")) == 200


def test_a_table_too_small_to_audit_needs_force(genlearn):
    orders(8)[["parts", "labour"]].to_csv("few.csv", index=False)
    assert "cannot be audited" in genlearn("synthesize few.csv").error
    assert genlearn("synthesize few.csv --force").rows.shape == (8, 2)


def test_samples_within_the_fit_are_independent_of_the_held_out_rows(genlearn, monkeypatch):
    # As in a long table, the sample is a smaller share of the rows than is held out.
    monkeypatch.setattr("genlearn.model.synthesis.fitting._JUDGED_MIXTURE_ROWS", 100)
    orders(1500)[["parts", "labour"]].to_csv("orders.csv", index=False)
    assert genlearn("synthesize orders.csv --seed 0").rows.shape == (1500, 2)
