"""The Bayes risk: the mean loss of the best rule there is, when the distributions are known."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core import Floats, Ints
from genlearn.core.arrays import safe_log
from genlearn.core.loss import as_loss
from genlearn.distributions import Univariate
from genlearn.distributions.families import Categorical, Multinomial, MultivariateNormal, Normal
from genlearn.distributions.families.mixed import Mixed
from genlearn.factors.stated import Term
from genlearn.models.model import Model
from genlearn.models.stated import StatedMixture

NO_RISK = "A loss that varies by row has no Bayes risk. For that, give a number for each cost."
_MOST_CELLS = 2**22
_SCRAMBLES, _POINTS = 8, 2**14


class Risk(NamedTuple):
    """`error` is the standard error of a numerical integral, and 0 if the value is exact."""

    value: float
    error: float = 0.0


def prices(model: Model) -> Floats:
    """The loss of each action in each class, (classes, actions)."""
    if model.loss and model.loss.by_row:
        raise ValueError(NO_RISK)
    return as_loss(model.loss, model.classes).table


def width_of(terms: Sequence[Term]) -> int:
    return sum(len(term.columns) for term in terms)


def _number_from(member: Any, u: Floats) -> Floats:
    """Distributed as `member.quantile(u)`, but without a bisection for each value."""
    if isinstance(member, Mixed):
        x, starts = np.empty(len(u)), np.cumsum([0.0, *member.weights[:-1]])
        chosen = np.searchsorted(starts, u, side="right") - 1
        for c, (weight, own) in enumerate(zip(member.weights, member.components, strict=True)):
            within = (u[chosen == c] - starts[c]) / weight
            x[chosen == c] = _number_from(own, within.clip(1e-16, 1 - 1e-16))
        return x
    if isinstance(member, Univariate) and member.support.whole and len(u):
        low, high = member.quantile([u.min(), u.max()])
        if high - low < len(u):
            return np.asarray(low + np.searchsorted(member.cdf(np.arange(low, high)), u))
    return np.asarray(member.quantile(u))


def from_uniform(terms: Sequence[Term], c: int, u: Floats, rng: np.random.Generator) -> Floats:
    """Rows of class `c` from uniform ones, so that evenly spread points stay evenly spread."""
    cells, u = np.empty(u.shape), u.clip(1e-16, 1 - 1e-16)
    for columns, members in terms:
        match own := members[c]:
            case MultivariateNormal():
                root = np.linalg.cholesky(own.covariance)
                cells[:, columns] = own.mean + scipy.special.ndtri(u[:, columns]) @ root.T
            case Multinomial():
                cells[:, columns] = own.sample(len(u), rng=rng)
            case _:
                cells[:, columns[0]] = _number_from(own, u[:, columns[0]])
    return cells


@np.errstate(all="ignore")
def action_losses(log_joint: Floats, table: Floats) -> Floats:
    """Each action's expected loss, (actions, ...), from log p(x, class) of shape (classes, ...)."""
    # Where some densities are infinite, or all are 0, those classes share the posterior.
    scores = np.nan_to_num(log_joint, nan=-1e300, neginf=-1e300, posinf=1e300)
    odds = np.exp(scores - scores.max(axis=0))
    return np.asarray(np.tensordot(table, odds / odds.sum(axis=0), (0, 0)))


def _on_a_line(members: Sequence[Univariate], priors: Floats, table: Floats) -> float:
    """Finds where the best action changes, and adds up the classes' probabilities between."""

    def best(x: Floats) -> Ints:
        at = np.floor(x) if members[0].support.whole else x
        log_joint = safe_log(priors)[:, None] + [own.log_prob(at) for own in members]
        return np.asarray(action_losses(log_joint, table).argmin(axis=0))

    shares = scipy.special.ndtr(np.linspace(-7.5, 7.5, 6001))
    grid = np.unique([own.quantile(shares) for own in members])
    grid = grid[np.isfinite(grid)]
    actions = best(grid)
    changes = np.flatnonzero(np.diff(actions))
    low, high = grid[changes], grid[changes + 1]
    cuts, taken = [np.full(1, -np.inf)], [actions[:1]]
    # Another action may be best for a short stretch between two points of the grid.
    while low.size and len(cuts) < 4 * table.shape[1]:
        before, start, stop = best(low), low, high
        for _ in range(80):
            middle = start / 2 + stop / 2
            same = best(middle) == before
            start, stop = np.where(same, middle, start), np.where(same, stop, middle)
        cuts.append(start)
        taken.append(best(stop))
        unfinished = taken[-1] != best(high)
        low, high = stop[unfinished], high[unfinished]
    order = np.argsort(edges := np.concatenate(cuts))
    masses = np.diff([own.cdf(np.append(edges[order], np.inf)) for own in members])
    return float(priors @ (masses * table[:, np.concatenate(taken)[order]]).sum(axis=1))


def _projected(terms: Sequence[Term]) -> list[Normal] | None:
    """For normal classes with one covariance and means on a line, all that matters: that line."""
    classes = list(zip(*(term.members for term in terms), strict=True))
    if not all(isinstance(own, Normal | MultivariateNormal) for row in classes for own in row):
        return None
    means = np.array([np.hstack([own.mean for own in row]) for row in classes])
    first, *others = (
        scipy.linalg.block_diag(*(getattr(own, "covariance", own.variance) for own in row))
        for row in classes
    )
    if not all(np.allclose(own, first, rtol=1e-13, atol=0) for own in others):
        return None
    whitened = np.linalg.solve(np.linalg.cholesky(first), (means - means[0]).T).T
    _, sizes, axes = np.linalg.svd(whitened, full_matrices=False)
    if sizes[1:].max(initial=0) > 1e-12 * sizes[0]:
        return None
    return [Normal(mean=mean, variance=np.array(1.0)) for mean in whitened @ axes[0]]


def _outcomes(members: Sequence[Any]) -> Floats | None:
    """All the rows of a term that have any probability to speak of, unless they are too many."""
    match members[0]:
        case Categorical(levels=levels):
            return np.arange(len(levels), dtype=np.float64)[:, None]
        case Multinomial(probabilities=probabilities):
            d, totals = len(probabilities), sorted({int(own.trials) for own in members})
            if sum(math.comb(n + d - 1, n) for n in totals) * d > _MOST_CELLS // 4:
                return None
            # Stars and bars.
            bars = [
                (-1, *own, n + d - 1)
                for n in totals
                for own in itertools.combinations(range(n + d - 1), d - 1)
            ]
            return np.asarray(np.diff(bars) - 1, dtype=np.float64)
        case Univariate(support=support) if support.whole:
            ends = np.array([own.quantile([1e-14, 1 - 1e-14]) for own in members])
            if np.ptp(ends) < _MOST_CELLS:
                return np.arange(ends.min(), ends.max() + 1)[:, None]
    return None


def _by_summing(terms: Sequence[Term], priors: Floats, table: Floats) -> float | None:
    masses = priors[:, None]
    for _, members in terms:
        rows = _outcomes(members)
        if rows is None or len(rows) * masses.size > _MOST_CELLS:
            return None
        own = np.array([member.prob(rows).ravel() for member in members])
        masses = (masses[:, :, None] * own[:, None]).reshape(len(priors), -1)
    return float((table.T @ masses).min(axis=0).sum())


def _by_sobol_points(known: StatedMixture, table: Floats) -> Risk:
    """The least expected loss is continuous in a row, which suits evenly spread points."""
    from scipy.stats import qmc

    rng, priors = np.random.default_rng(0), known.priors
    totals = np.zeros(_SCRAMBLES)
    for scramble, c in itertools.product(range(_SCRAMBLES), np.flatnonzero(priors).tolist()):
        u = qmc.Sobol(width_of(known.terms), rng=rng).random(_POINTS)
        scores = known.class_scores(from_uniform(known.terms, c, u, rng))
        least = action_losses(safe_log(priors)[:, None] + scores, table).min(axis=0)
        totals[scramble] += priors[c] * least.mean()
    return Risk(float(totals.mean()), float(totals.std(ddof=1) / np.sqrt(_SCRAMBLES)))


def bayes_risk(model: Model) -> Risk:
    """Under the model's own priors and loss. NaN if that varies by row."""
    if model.loss and model.loss.by_row:
        return Risk(np.nan, np.nan)
    known, priors, table = model.part(StatedMixture), model.priors, prices(model)
    terms = known.terms
    alone = len(terms) == 1 and isinstance(terms[0].members[0], Univariate)
    if line := terms[0].members if alone else _projected(terms):
        return Risk(_on_a_line(line, priors, table))
    total = _by_summing(terms, priors, table)
    return _by_sobol_points(known, table) if total is None else Risk(total)
