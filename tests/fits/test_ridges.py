"""A search that slows down on an endless ridge has found no maximum, and a flat maximum is one."""

import numpy as np
import pytest

import genlearn as gl

FAMILY = "generalized_gamma"


def lifetimes(seed, censored=True, covariate=False):
    rng = np.random.default_rng(seed)
    x, ends, z = 100 * rng.weibull(2, 16), rng.uniform(30, 200, 16), rng.normal(size=16)
    options = {"observed": x <= ends if censored else None}
    return np.minimum(x, ends), options | ({"covariates": {"z": z}} if covariate else {})


def profile(x, options, shapes):
    return [gl.fit(x, FAMILY, fixed={"shape": shape}, **options).log_likelihood for shape in shapes]


@pytest.mark.parametrize(
    ("seed", "censored", "covariate"), [(10, True, False), (13, False, False), (6, True, True)]
)
def test_a_shape_that_runs_to_infinity_is_no_estimate(seed, censored, covariate):
    x, options = lifetimes(seed, censored, covariate)
    assert (np.diff(profile(x, options, [3, 10, 30])) > 0).all()
    with pytest.raises(ValueError, match="no finite maximum"):
        gl.fit(x, FAMILY, **options)


def test_a_likelihood_that_levels_off_has_not_converged_and_is_not_ranked():
    x, options = lifetimes(25)
    assert np.ptp(profile(x, options, [15, 30, 60])) < 1e-7
    with pytest.warns(UserWarning, match="did not converge"):
        assert not gl.fit(x, FAMILY, **options).converged
    assert list(gl.rank(x, families=["weibull", FAMILY], **options).failed) == [FAMILY]


def test_a_flat_maximum_is_still_an_estimate():
    x, options = lifetimes(13, covariate=True)
    fit = gl.fit(x, FAMILY, **options)
    assert fit.converged and fit.stderr["shape"] > 100
    assert max(profile(x, options, [8, 12])) < fit.log_likelihood
