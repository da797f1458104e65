"""Sample sizes, against the textbook formulas."""

import pytest

import genlearn as gl

NORMAL = gl.Normal(mean=0, variance=1)


@pytest.mark.parametrize(
    ("truth", "epsilon", "options", "size"),
    [
        (gl.Bernoulli(p=0.5), 0.05, {}, 385),
        (gl.Bernoulli(p=0.5), 0.05, {"level": 0.99}, 664),
        (NORMAL, {"mean": 0.1}, {}, 385),
        (NORMAL, 0.1, {}, 769),
        (NORMAL, 0.1, {"fixed": {"variance": 1}}, 385),
        (gl.Exponential(rate=1e-6), 0.1, {"relative": True}, 385),
        (gl.Categorical(probabilities=[0.5, 0.3, 0.2]), 0.05, {}, 385),
    ],
)
def test_the_size_is_that_of_the_least_precise_parameter(truth, epsilon, options, size):
    assert gl.sample_size(truth, epsilon, **options) == size


def test_a_study_at_that_size_misses_as_often_as_planned():
    truth, epsilon = gl.Gamma(shape=2, rate=1), {"shape": 0.2}
    sizes = gl.sample_size(truth, epsilon)
    row = gl.study(truth, sizes=sizes, repeats=3000, epsilon=epsilon, rng=0).table.row(
        0, named=True
    )
    assert abs(row["miss_rate"] - 0.05) < 4 * row["miss_rate_stderr"]


@pytest.mark.parametrize(
    ("truth", "options", "cause"),
    [
        (gl.Uniform(low=0, high=1), {}, "not regular"),
        (gl.Bernoulli(p=1), {}, "boundary"),
        (NORMAL, {"relative": True}, "'mean'. A share of 0"),
        (NORMAL, {"fixed": {"mean": 1}}, "must agree"),
    ],
)
def test_where_theory_gives_no_size_the_error_says_why(truth, options, cause):
    with pytest.raises(ValueError, match=cause):
        gl.sample_size(truth, 0.1, **options)
