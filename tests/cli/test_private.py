import json
import sys
from pathlib import Path

import pandas as pd

from tests.model.private.tables import patients


def test_synthesize_with_a_budget_audits_nothing_and_saves_a_model(genlearn):
    table = patients(2000)[["age", "smoker", "state"]]
    table.loc[7, "state"] = "Ada Quill"
    table.to_csv("rows.csv", index=False)
    domain = {"age": {"low": 30, "high": 50}, "state": ["ill", "well"]}
    Path("domain.json").write_text(json.dumps(domain))
    result = genlearn(
        "synthesize rows.csv --epsilon 5 --domain domain.json -o new.csv --save m.json"
    )
    new = pd.read_csv("new.csv")
    assert list(new) == list(table) and abs(len(new) - 2000) < 150
    assert new["age"].between(30, 50).all() and set(new["state"]) == {"ill", "well"}
    assert "epsilon 5 and delta 1e-09, for a person of one row" in result.out
    assert "audit" not in result.out + result.err and "Quill" not in result.out + result.err
    assert "The budget went to" in genlearn("show m.json").out
    assert genlearn("sample m.json -n 3").out.splitlines()[0] == "age,smoker,state"
    assert "smoker" in genlearn("ask m.json --of smoker --given state=ill").out


def test_an_audit_is_written_on_request_and_is_said_not_to_be_private(genlearn):
    patients(300)[["smoker", "state"]].to_csv("rows.csv", index=False)
    result = genlearn("synthesize rows.csv --epsilon 50 --group none -n 7 --report audit.html")
    assert len(result.out.splitlines()) == 8 and "are not private" in result.err
    assert Path("audit.html").exists()


def test_options_that_do_not_go_together_and_a_missing_extra(genlearn, monkeypatch):
    patients(100).assign(patient_id=1).to_csv("rows.csv", index=False)
    assert "Add --epsilon" in genlearn("synthesize rows.csv --delta 1e-6").err
    assert "Leave --time out" in genlearn("synthesize rows.csv --epsilon 1 --time seen").err
    refusal = genlearn("synthesize rows.csv --epsilon 100").err
    assert "--group patient_id" in refusal and "--group none" in refusal
    for name in [
        name for name in sys.modules if name.endswith(("private.fitting", "private.rows"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, "genlearn.model.private.mechanisms")
    monkeypatch.setitem(sys.modules, "opendp.prelude", None)
    assert "the private extra" in genlearn("synthesize rows.csv --epsilon 1").err
