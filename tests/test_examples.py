"""Each script in examples/ runs, with fewer repeats, and shows what it says it does."""

import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from scipy import stats

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(request, tmp_path, monkeypatch):
    """The `main` of the script that the test is named for, which must leave its picture."""
    name = request.node.name.removeprefix("test_")
    monkeypatch.chdir(tmp_path)
    yield runpy.run_path(ROOT / "examples" / f"{name}.py")["main"]
    assert (tmp_path / f"{name}.png").exists()


def test_every_script_is_tested_and_has_its_picture_in_the_docs():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("studies.md", "reports.md"))
    for script in (ROOT / "examples").glob("*.py"):
        assert f"test_{script.stem}" in globals() and f"(images/{script.stem}.png)" in page
        assert (ROOT / "docs" / "images" / f"{script.stem}.png").exists()


def test_normal(example):
    mean, variance = example().partition_by("parameter")
    assert_allclose(mean["variance"], [0.1, 0.01, 0.002], rtol=0.06)
    assert_allclose(mean["miss_rate"], [0.752, 0.317, 0.025], atol=0.02)
    assert_allclose(variance["mean"], [0.9, 0.99, 0.998], atol=0.02)


def test_efficiency(example, capsys):
    for table in example(repeats=600).values():
        last = table.filter(size=3000)
        assert (abs(last["efficiency"] - 1) < 4 * last["efficiency_stderr"]).all()
        assert last["miss_rate"].max() < 0.02
        assert (last["mse"] < table.filter(size=10)["mse"] / 100).all()
    assert "the bound does not apply" in capsys.readouterr().out


def test_wrong_family(example):
    last = example(repeats=1000).row(-1, named=True)
    assert last["truth"] == pytest.approx(2)
    # The values vary twice as much as exponential ones with their mean.
    assert last["coverage"] == pytest.approx(1 - 2 * stats.norm.sf(1.96 / 2**0.5), abs=0.04)
    assert last["sandwich_coverage"] == pytest.approx(0.95, abs=0.025)


def test_plug_in_or_threshold(example):
    risks = example(repeats=40)
    assert (risks[False, "plug-in"] < risks[False, "threshold"]).all()
    assert risks[True, "threshold"][-1] < risks[True, "plug-in"][-1] / 10
    # The midpoint of the first and second class's means has the variance 1 / m.
    assert risks[False, "plug-in"][-1] == pytest.approx(stats.norm.pdf(1) / 2 / 1000, rel=0.7)


def test_penguins(example):
    decisions, species = example()
    named = decisions != "refer"
    assert 0.8 < named.mean() < 1 and (decisions == species)[named].mean() > 0.97


def test_class_shares(example):
    assert_allclose(example(), [[0.12, 0.3, 0.58]] * 2, atol=1e-6)


def test_learning_curves(example):
    emptied = example(repeats=1, sizes=[100]).filter(emptied=0.3)
    assert emptied.sort("log_loss")["kind"][0] == "generative"
