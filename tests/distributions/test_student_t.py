"""The derivatives of a censored Student t, against differences of SciPy's log survival."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl


@pytest.mark.parametrize("df", [0.5, 4.0, 300.0])
def test_derivatives_of_log_survival(df):
    x, steps = np.array([-20.0, -1.0, 1.0, 2.5, 15.0]), 1e-3 * np.eye(3)

    def at(step):
        return stats.t.logsf(x, df * np.exp(step[0]), 1 + step[1], 2 * np.exp(step[2]))

    score, hessian = gl.StudentT(df=df, location=1, scale=2)._survival_derivatives(x)
    for i, a in enumerate(steps):
        assert_allclose(score[i], (at(a) - at(-a)) / 2e-3, rtol=1e-5, atol=1e-7)
        for j, b in enumerate(steps[: i + 1]):
            expected = (at(a + b) - at(a - b) - at(b - a) + at(-a - b)) / 4e-6
            assert_allclose(hessian[i][j], expected, rtol=1e-5, atol=1e-6)
