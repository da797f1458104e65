import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genlearn as gl
from tests.support import gaussian_classes

WAITS = pd.Series(np.random.default_rng(0).exponential(size=50), name="<b>$wait$")


def shown_alike(page, result):
    """Whether the page has the notebook's table, and a picture for each panel."""
    cells, notebook = result.display().rows, result._repr_html_()
    in_notebook = "<table>" in notebook and all(cell in notebook for cell in cells[0])
    return (
        in_notebook and page.row(*cells[0]) is not None and len(page.pictures) == len(result.panels)
    )


def test_a_fit(report):
    fit = gl.fit(WAITS, "exponential")
    page, rate = report(fit), 1 / WAITS.mean()
    estimate, error, *limits = map(float, page.row("rate"))
    assert (estimate, error) == pytest.approx((rate, rate / 50**0.5), rel=1e-3)
    assert limits == pytest.approx(stats.chi2.interval(0.95, 100, scale=rate / 100), rel=1e-3)
    assert shown_alike(page, fit) and WAITS.name in page.pictures[0]


def test_a_ranking(report):
    ranking = gl.rank(WAITS, families=["normal", "exponential", "beta"])
    page = report(ranking)
    assert shown_alike(page, ranking) and page.headings[-1] == "The best fit: exponential"
    assert "exponential paper" in str(page.pictures)
    assert "No fit of beta" in page.text


def test_a_study(report):
    study = gl.study(gl.Poisson(rate=2), sizes=[10, 20], repeats=100, rng=0)
    page = report(study)
    assert shown_alike(page, study) and "0.2" in page.row("mle", "rate", "10")


def test_a_comparison(report):
    X, y = gaussian_classes(n=60, d=2, k=2)
    comparison = gl.compare(X, y, models=["lda"], sizes=[20], repeats=2, rng=0)
    assert shown_alike(report(comparison), comparison)


def test_a_page_is_the_same_each_time(tmp_path):
    fit = gl.fit(list("aab"), "categorical")
    for name in "ab":
        gl.report(fit, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_covariates_curves_and_a_fit_without_failures(report):
    site = pd.Series(["<i>$a$", "b"] * 25, name="site")
    fit = gl.fit(WAITS, "exponential", covariates=site)
    assert shown_alike(page := report(fit), fit) and "<i>$a$" in page.text
    ranking = gl.rank(WAITS, covariates=site, families=["exponential", "gamma"])
    assert shown_alike(report(ranking), ranking)
    running = gl.fit(gl.Censored(WAITS, None), "exponential")
    assert shown_alike(report(running), running)
    assert len(report(gl.kaplan_meier(WAITS, groups=site)).pictures) == 1
