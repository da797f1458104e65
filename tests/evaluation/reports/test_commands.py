import shutil

import pytest

from genlearn.cli import demo, main
from tests.evaluation.reports.reading import Page

TRAIN = "train birds.csv --target species --model naive --output model.json"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside a narrow table of penguins, and gives its page and its output."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo.LOSS, tmp_path)
    cells = [line.split(",") for line in demo.PENGUINS.read_text().splitlines()]
    (tmp_path / "birds.csv").write_text("".join(f"{row[0]},{row[2]}\n" for row in cells))

    def ran(line):
        assert main([*line.split(), "--report", "page.html"]) == 0
        return Page(tmp_path / "page.html"), capsys.readouterr().out

    return ran


def printed(out, name):
    return float(next(line for line in out.splitlines() if name in line).split(name)[1].split()[0])


def test_train_cross_validates_and_evaluate_does_not(run):
    for line, heading in [
        (f"{TRAIN} --loss loss.csv", "Held-out quality"),
        ("evaluate model.json birds.csv", "Quality on the training rows"),
    ]:
        page, out = run(line)
        assert page.headings[0] == heading
        for name, word in (("Log-loss", "log-loss"), ("Cost a row", "expected cost")):
            assert float(page.score(name)) == pytest.approx(printed(out, word), abs=1e-3)
    assert "Left out: held-out quality" in run("show model.json")[0].text
