import json
from pathlib import Path

import genlearn as gl


def test_it_audits_files_as_python_does(genlearn, penguins):
    for at, name in enumerate(("real", "new", "held")):
        penguins[at::3].to_csv(f"{name}.csv", index=False)
    found = json.loads(genlearn("audit real.csv new.csv --holdout held.csv --json").out)
    assert found == gl.audit("real.csv", "new.csv", "held.csv").to_dict()
    assert "exact copies" in genlearn("audit real.csv real.csv --report audit.html").out
    assert "Findings" in Path("audit.html").read_text(encoding="utf-8")


def test_a_column_that_one_file_lacks_is_noted(genlearn, penguins):
    penguins.drop(columns="sex").to_csv("fewer.csv", index=False)
    assert "lacks them: 'sex'" in genlearn("audit penguins.csv fewer.csv").out


def test_no_input_is_overwritten(genlearn, penguins):
    penguins.to_csv("new.csv", index=False)
    assert "overwrite" in genlearn("audit penguins.csv new.csv --report new.csv").error
