"""Posteriors, the plug-in Bayes rule, and EM for the class shares of a new population."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats, Ints, safe_log
from genlearn.core.loss import Loss, as_loss, as_priors
from genlearn.core.messages import BatchWarning, warn
from genlearn.core.threads import serial_blas
from genlearn.mixture.joint import log_total
from genlearn.mixture.kernels.softmax import softmax
from genlearn.model.abilities import Density
from genlearn.model.model import Model, level_array
from genlearn.model.queries.rows import RangeWatch, Rows

_CACHED_ROWS = 8192


def _log_priors(model: Model, priors: Any) -> Floats:
    return model.log_priors if priors is None else safe_log(as_priors(priors, model.classes))


def _warn(impossible: int, watch: RangeWatch | None) -> None:
    """Once, of the rows that no class allows, and of those far outside the training range."""
    if impossible:
        message = (
            f"{impossible:,} row(s) have probability zero under every class, through values far "
            "beyond the training data or levels that smoothing=0 rules out. They get the priors. "
            f"{watch.findings() if watch else ''}"
        )
        warn(BatchWarning(message.strip(), "impossible rows"))
    elif watch:
        watch.warn()


def normalised(
    rows: Rows, scores: Callable[[Floats], Floats], bias: Floats, watch: RangeWatch | None = None
) -> Floats:
    """The softmax of `scores(cells) + bias` for each row, of shape (n, len(bias))."""
    out, failed = np.empty((rows.n, len(bias))), []
    rows.each_block(
        lambda cells, at: failed.append(softmax(scores(cells), bias, out[at])), None, watch
    )
    if any(failed):
        out[np.isnan(out[:, 0])] = np.exp(bias)
    _warn(sum(failed), watch)
    return out


def posterior(rows: Rows, priors: Any = None) -> Floats:
    """p(class | observed cells), of shape (n, classes)."""
    bias = _log_priors(rows.model, priors)
    return normalised(rows, rows.model.scorer.class_scores, bias, RangeWatch(rows.model))


def log_posterior(rows: Rows, priors: Any = None) -> Floats:
    bias = _log_priors(rows.model, priors)
    return log_normalised(rows, rows.model.scorer.class_scores, bias, RangeWatch(rows.model))


def log_normalised(
    rows: Rows, scored: Callable[[Floats], Floats], bias: Floats, watch: RangeWatch | None = None
) -> Floats:
    """The logarithm of `normalised`, which stays exact where that rounds to zero."""
    failed = []

    def answer(cells: Floats) -> Floats:
        scores = scored(cells)
        impossible = ~np.isfinite(log_total(scores, bias))
        failed.append(int(impossible.sum()))
        scores[:, impossible] = 0.0
        scores[np.isnan(scores)] = -np.inf
        # Taking off the largest score first keeps the small difference from the total exact.
        scores += bias[:, None]
        scores -= scores.max(axis=0)
        return np.asarray((scores - log_total(scores, np.zeros(len(bias)))).T)

    out: Floats = rows.collect(answer, len(bias), watch=watch)
    _warn(sum(failed), watch)
    return out


def loss_of(model: Model, loss: Any = None) -> Loss:
    """The given loss, or else the model's own, or else 1 for every mistake."""
    return model.loss if loss is None and model.loss else as_loss(loss, model.classes, by_row=True)


def class_loss(model: Model) -> Loss | None:
    """The loss by which `predict` chooses: the model's own, if every class is an action."""
    return model.loss if model.loss and model.loss.class_actions.min() >= 0 else None


def expected_loss(probabilities: Floats, loss: Loss) -> Floats:
    """Of shape (n, actions). A loss that goes by row must be priced for these rows."""
    # Unlike a matrix product, this gives a row the same bits whatever rows come with it.
    risks: Floats = np.einsum("nc,ca->na", probabilities, loss.table)
    for start in range(0, len(risks) if loss.by_row else 0, _CACHED_ROWS):
        at = slice(start, start + _CACHED_ROWS)
        for g, a, costs in loss.by_row:
            risks[at, a] += probabilities[at, g] * costs[at]
    return risks


def actions_of(model: Model, loss: Loss) -> NDArray[Any]:
    return model.labels if loss.actions == model.classes else level_array(loss.actions)


def best_class(probabilities: Floats, loss: Loss | None) -> Ints:
    """The cheapest action among the classes, or the likeliest class if one is not an action."""
    if loss is None or (loss.class_actions < 0).any():
        return np.asarray(probabilities.argmax(axis=1))
    return np.asarray(expected_loss(probabilities, loss)[:, loss.class_actions].argmin(axis=1))


def log_density(rows: Rows) -> Floats:
    """log p(observed cells), of shape (n,)."""
    out: Floats = rows.collect(rows.model.part(Density).log_prob)
    return out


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
