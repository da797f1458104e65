import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from genlearn.io.sources.base import Block
from genlearn.mixture.transforms import views_of

RNG = np.random.default_rng(0)
COLUMNS = {
    "skewed": RNG.lognormal(size=2000),
    "zero-heavy": RNG.lognormal(size=2000) * (RNG.random(2000) < 0.3),
    "few-valued": RNG.choice([0.0, 5, 10, 40], 2000),
    "spiked": np.where(RNG.random(2000) < 0.4, 40, RNG.normal(40, 10, 2000)),
}


def view(name, values):
    block = Block(values[:, None], None, None, range(len(values)))
    return views_of(block, np.zeros(1, int), 1)[name]


@pytest.fixture(params=COLUMNS)
def values(request):
    return COLUMNS[request.param]


def test_normal_scores_come_back_as_the_columns_own_distribution(values):
    (curve,) = view("density", values).warp.curves
    assert_allclose(curve.inverse(curve.forward(values)), values, atol=1e-9)
    drawn = curve.inverse(np.random.default_rng(1).normal(size=20_000))
    assert stats.ks_2samp(drawn, values).statistic < 0.025


def test_point_masses_and_density_sum_to_one(values):
    (curve,) = view("density", values).warp.curves

    def probability(x):
        return stats.norm.pdf(curve.forward(x)) * np.exp(curve.log_slope(x))

    atoms = curve.values[curve.upper > curve.lower]
    assert_allclose(probability(atoms), [np.mean(values == atom) for atom in atoms])
    grid = np.linspace(values.min() + 1e-7, values.max() - 1e-7, 200_003)
    between = np.trapezoid(probability(grid), grid)
    assert probability(atoms).sum() + between == pytest.approx(1, abs=0.003)


def test_a_range_of_values_is_a_range_of_scores(values):
    (curve,) = view("density", values).warp.curves
    low, high = np.quantile(values, [0.1, 0.8], method="nearest")
    scores = np.linspace(-4, 4, 1001)
    start, stop = curve.preimage(low, high)
    back = curve.inverse(scores)
    assert_array_equal((scores >= start) & (scores <= stop), (back >= low) & (back <= high))


def test_a_heavy_value_has_a_bin_of_its_own():
    values = COLUMNS["spiked"]
    codes = view("bins", values).forward(np.append(values, np.nan)[:, None])[:, 0]
    assert np.isnan(codes[-1])
    assert_array_equal(codes[:-1] == codes[np.argmax(values == 40)], values == 40)
