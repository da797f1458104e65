"""No planted value reaches what a command writes or says."""

import json
from pathlib import Path

import pytest

from tests.model.protection import planted

COMMANDS = {
    "classify": "train people.csv -t outcome -o m.json --folds 0 --no-trees --report r.html",
    "regress": "train people.csv -t income --model regression -o m.json --folds 0 --report r.html",
    "synthesize": "synthesize people.csv -o new.csv --no-trees --report r.html",
}


@pytest.mark.parametrize(
    ("command", "visits"), [("classify", 8), ("regress", 1), ("synthesize", 1), ("synthesize", 8)]
)
def test_nothing_planted_is_written_or_said(genlearn, command, visits):
    table = planted.patients(visits)
    table.to_csv("people.csv", index=False)
    result = genlearn(COMMANDS[command])
    written = [path.read_text() for path in (Path("r.html"), Path("new.csv")) if path.exists()]
    assert planted.leaks_in_text("\n".join([result.out, result.err, *written]), table) == []
    assert "'contact' (email)" in result.out and "'job': 1 level(s)" in result.out
    assert command == "synthesize" or "What was protected" in written[0]


def test_the_flags_reach_the_model(genlearn):
    genlearn("train penguins.csv -t species -o m.json --model naive --personal island=address")
    assert json.loads(genlearn("show m.json --json").out)["protected"]["personal"] == {
        "island": "address"
    }
    genlearn("cluster penguins.csv --components 2 --save m.json --no-personal --min-count 9")
    options = json.loads(Path("m.json").read_text())["options"]
    assert (options["personal"], options["min_count"]) == (None, 9)
