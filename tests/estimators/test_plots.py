import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import genlearn as gl
from genlearn.model.queries.marginals import Marginals
from tests.support import gaussian_classes, mixed_table


def test_curves_are_the_fitted_marginals_over_each_classes_histogram():
    X, y = gaussian_classes()
    figure = gl.GaussianDiscriminant(shared=False, shrinkage=0).fit(X, y).plot(X, y, column=2)
    (axes,) = figure.axes
    assert isinstance(figure, Figure) and len(axes.lines) == 3
    for g, (line, bars) in enumerate(zip(axes.lines, axes.patches, strict=True)):
        own, (x, density), (heights, edges, _) = X[y == g, 2], line.get_data(), bars.get_data()
        assert_allclose(density, stats.norm(own.mean(), own.std()).pdf(x), atol=1e-3)
        assert_allclose(heights * np.diff(edges) * len(own), np.histogram(own, edges)[0])
    assert len({line.get_linestyle() for line in axes.lines}) == 3


def test_counts_and_levels_have_their_masses():
    X, y = mixed_table()
    model, ash = gl.NaiveBayes(families={"visits": "poisson"}, smoothing=0).fit(X, y), X[y == "ash"]
    visits, colour = model.plot(column=["visits", "colour"]).axes
    x, mass = visits.lines[0].get_data()
    assert_allclose(mass, stats.poisson(ash["visits"].mean()).pmf(x), atol=1e-12)
    levels = [label.get_text() for label in colour.get_yticklabels()]
    assert_allclose(colour.lines[0].get_xdata(), [np.mean(ash["colour"] == own) for own in levels])


def test_a_warped_marginal_is_that_of_the_models_samples():
    X, y = gaussian_classes(d=1, k=2)
    model = gl.AutoClassifier(random_state=0).fit(np.maximum(X - np.quantile(X, 0.3), 0), y)
    (drawn, classes), points = model.sample(20_000, rng=0), np.array([-0.1, 0, 0.5, 1.5])
    expected = [np.mean(np.asarray(drawn)[classes == g] <= points, axis=0) for g in (0, 1)]
    assert_allclose(Marginals(model._fitted).cdf(0, points), expected, atol=0.02)


def test_the_confusion_matrix_has_the_counts_and_names_its_rows():
    X, y = gaussian_classes()
    model = gl.NaiveBayes().fit(X, y)
    (axes,) = model.plot(X, y, panel="confusion").axes
    expected = metrics.confusion_matrix(y, model.predict(X))
    assert [int(text.get_text()) for text in axes.texts] == expected.ravel().tolist()
    assert "training rows" in axes.get_title()


@pytest.mark.parametrize("k", [2, 6])
@pytest.mark.parametrize("given", [True, False])
def test_awkward_columns_are_drawn(k, given):
    rng, y = np.random.default_rng(0), np.arange(120) % k
    X = pd.DataFrame(
        {
            "tiny": 1e-30 * rng.normal(size=120),
            "offset": 1e9 + rng.normal(size=120),
            "outlier": np.r_[1e12, rng.normal(size=119)],
            "one class": np.where(y == 0, rng.normal(size=120), np.nan),
            "the label": y / 2,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=120), "D"),
            "levels": rng.choice([f"{'a' * 20}{n}{'z' * 20}" for n in range(15)], 120),
        }
    )
    figure = gl.NaiveBayes(missing="evidence").fit(X, y).plot(*(X, y) * given)
    figure.savefig(io.BytesIO(), dpi=20)
    assert len(figure.axes) == 8 and "one class is empty" in figure.axes[-1].get_xlabel()
    for axes, name in zip(figure.axes, ["tiny", "offset"], strict=False):
        assert 0.5 < np.ptp(axes.get_xlim()) / np.ptp(X[name]) < 2
    assert figure.axes[5].get_xticklabels()[0].get_text().startswith("2020-01")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"panel": "confusoin"}, "Did you mean 'confusion'"),
        ({"panel": "referral"}, "needs rows"),
        ({"column": "lenght"}, "Did you mean 'length'"),
        ({"column": "flat"}, "did not vary"),
    ],
)
def test_mistakes(options, message):
    X, y = mixed_table()
    with pytest.raises(ValueError, match=message):
        gl.NaiveBayes().fit(X.assign(flat=1.0), y).plot(**options)
