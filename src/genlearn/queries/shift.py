"""The class shares of a new population, from its unlabelled rows."""

import numpy as np

from genlearn.core import Floats
from genlearn.core.messages import warn
from genlearn.core.threads import serial_blas
from genlearn.queries.decisions import posterior
from genlearn.queries.rows import Rows


def _newton_step(likelihoods: Floats, shares: Floats) -> Floats:
    """The step to the maximum, over shares >= 0, of the quadratic model of the objective."""
    from scipy.optimize import nnls

    scaled = likelihoods / (likelihoods @ shares)[:, None]
    gradient, hessian = scaled.mean(axis=0) - 1, scaled.T @ scaled / len(scaled)
    # The ridge leaves shares that the rows cannot tell apart where they started.
    root = np.linalg.cholesky(hessian + 1e-10 * np.diag(np.diag(hessian) + 1))
    goal = root.T @ shares + np.linalg.solve(root, gradient)
    return np.asarray(nnls(root.T, goal)[0] - shares)


def estimate_priors(rows: Rows) -> Floats:
    """The shares that maximise the rows' likelihood, with p(x | class) held as fitted.

    The maximum of mean(log(likelihoods @ shares)) - sum(shares) over shares >= 0 sums to 1 by
    itself. Newton's method finds it in a few steps, also where EM would crawl toward a zero.
    """
    k = len(rows.model.classes)
    likelihoods = posterior(rows, np.full(k, 1 / k))
    shares = np.asarray(0.999 * rows.model.priors + 0.001 / k)

    def objective(at: Floats) -> float:
        with np.errstate(divide="ignore"):
            return float(np.log(likelihoods @ at).mean() - at.sum())

    with serial_blas():
        for _ in range(200):
            # An EM step first brings back any share that is far too small for Newton's model.
            shares = shares * (likelihoods / (likelihoods @ shares)[:, None]).mean(axis=0)
            step, now = _newton_step(likelihoods, shares), objective(shares)
            while abs(step).max() > 1e-12 and objective(shares + step) < now:
                step /= 2
            shares = np.maximum(shares + step, 0.0)
            if abs(step).max() < 1e-9 or objective(shares) - now < 1e-15:
                break
        else:
            warn("The estimate of the priors did not converge: these rows barely tell them apart.")
    return np.asarray(shares / shares.sum())
