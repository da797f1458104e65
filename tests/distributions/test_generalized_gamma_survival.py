"""The derivatives of a censored generalised gamma, against differences of SciPy's log survival."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl


@pytest.mark.parametrize("shape", [-2.0, -0.3, 0.05, 1.0, 4.0])
@np.errstate(over="ignore")
def test_derivatives_of_log_survival(shape):
    x, steps = np.array([0.05, 1.0, 2.1, 3.0, 5.0]), 2e-4 * np.eye(3)

    def at(step):
        scale, sigma, q = 2 * np.exp(step[0]), 0.7 * np.exp(step[1]), shape + step[2]
        tail = stats.gamma(q**-2).logsf if q > 0 else stats.gamma(q**-2).logcdf
        return tail((x / scale) ** (q / sigma) / q**2)

    score, hessian = gl.GeneralizedGamma(scale=2, sigma=0.7, shape=shape)._survival_derivatives(x)
    for i, a in enumerate(steps):
        assert_allclose(score[i], (at(a) - at(-a)) / 4e-4, rtol=1e-5, atol=1e-7)
        for j, b in enumerate(steps[: i + 1]):
            expected = (at(a + b) - at(a - b) - at(b - a) + at(-a - b)) / 16e-8
            assert_allclose(hessian[i][j], expected, rtol=1e-4, atol=1e-5)
