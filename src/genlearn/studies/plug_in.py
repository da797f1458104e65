"""The plug-in rule: each class's own family, fitted to each of a batch of training samples."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core import Bools, Floats
from genlearn.core.arrays import ratio, safe_log
from genlearn.core.messages import show, show_all
from genlearn.core.newton import least_curvature
from genlearn.distributions import Univariate
from genlearn.distributions.families import (
    Categorical,
    Multinomial,
    MultivariateNormal,
    find_family,
)
from genlearn.factors.stated import Term
from genlearn.likelihood.guesses import allowed
from genlearn.likelihood.maximum import fixed_values, maximize
from genlearn.likelihood.sample import Sample

# The log density of some rows under each replicate's estimate, (replicates, rows), and whether
# there is one.
Scored = tuple[Floats, Bools]


class Drawn(NamedTuple):
    """One class's training rows, (most, replicates, columns), of which `used` marks the real."""

    cells: Floats
    used: Floats


def _normal(x: Floats, used: Floats, at: Floats) -> Scored:
    count, d = used.sum(axis=0), x.shape[2]
    mean = np.einsum("nr,nrd->rd", used, x) / count[:, None]
    centred = ((x - mean) * used[..., None]).transpose(1, 0, 2)
    covariance = centred.mT @ centred / count[:, None, None]
    found = (count > d) & (least_curvature(covariance) > 1e-12)
    root = np.linalg.cholesky(np.where(found[:, None, None], covariance, np.eye(d)))
    z = (at - mean[:, None]) @ np.linalg.inv(root).mT
    log_volume = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
    return -np.einsum("rmd,rmd->rm", z, z) / 2 - log_volume[:, None], found


def _shares(counts: Floats, used: Floats) -> Floats:
    totals = np.einsum("nr,nrd->rd", used, counts)
    return ratio(totals, totals.sum(axis=1, keepdims=True))


class PlugIn:
    """`family` takes the place of every true family of one number, and `fixed` is as in a fit."""

    def __init__(self, terms: Sequence[Term], family: Any, fixed: Any) -> None:
        self.terms, self.fixed = terms, fixed or {}
        self.family: Any = None if family is None else find_family(family)
        numbers = [own for term in terms for own in term.members if isinstance(own, Univariate)]
        if self.family is not None and not (numbers and issubclass(self.family, Univariate)):
            raise ValueError("Another family can be studied only among families of one number.")
        fitted = [self.family or type(own) for own in numbers]
        if any(a.support.whole > b.support.whole for a, b in zip(fitted, numbers, strict=True)):
            raise ValueError(f"The {fitted[0].name} family cannot be fitted to continuous values.")
        if not isinstance(self.fixed, Mapping):
            raise ValueError(f"fixed must map parameters' names to values, not {show(fixed)}.")
        if unknown := [n for n in self.fixed if not any(n in own.domains() for own in fitted)]:
            raise ValueError(
                f"No family of one number has the fixed parameter {show_all(unknown)}."
            )

    def _number(self, truth: Univariate, x: Floats, used: Floats, at: Floats) -> Scored:
        family = self.family or type(truth)
        given = {name: truth.params[name] for name in family.known() if name in truth.params}
        given |= {name: value for name, value in self.fixed.items() if name in family.domains()}
        # Rows that are not used repeat the first, so that they are never out of range.
        x = np.where(used > 0, x, x[0])
        inside = family.support.contains(x).all(axis=0)
        top = maximize(
            Sample(np.where(inside, x, np.nan), used), family, fixed_values(family, given)
        )
        # Where a search runs toward a limiting family, its end decides as that limit would.
        ended = (np.ptp(x, axis=0) > 0) & allowed(top.distribution) & (top.log_likelihood > -np.inf)
        return top.distribution.log_prob(at[:, None]).T, inside & (top.converged | ended)

    def _scored(self, truth: Any, x: Floats, used: Floats, at: Floats) -> Scored:
        always = np.ones(x.shape[1], dtype=bool)
        match truth:
            case MultivariateNormal():
                return _normal(x, used, at)
            case Categorical(levels=levels):
                shares = _shares(np.asarray(x == np.arange(len(levels)), np.float64), used)
                return safe_log(shares)[:, at[:, 0].astype(int)], always
            case Multinomial():
                # The coefficient is the same in all classes that can have a row's total.
                logs = scipy.special.xlogy(at, _shares(x, used)[:, None]).sum(axis=2)
                return np.where(at.sum(axis=1) == truth.trials, logs, -np.inf), always
        return self._number(truth, x[..., 0], used, at[:, 0])

    @np.errstate(all="ignore")
    def log_joint(self, drawn: Sequence[Drawn], at: Floats) -> tuple[Floats, Bools]:
        """log p(row, class), (classes, replicates, rows), and the replicates that lack a class.

        A class without an estimate, as one row gives no variance, is never the likeliest. A row
        that no class allows goes by the classes' shares.
        """
        counts = np.array([own.used.sum(axis=0) for own in drawn])
        scores, found = np.zeros((*counts.shape, len(at))), counts > 0
        for c, (cells, used) in enumerate(drawn):
            seen = np.flatnonzero(counts[c])
            for columns, members in self.terms if seen.size else ():
                x = cells[:, seen][..., columns]
                logs, estimated = self._scored(members[c], x, used[:, seen], at[:, columns])
                scores[c, seen] += logs
                found[c, seen] &= estimated
        scores = np.where(found[..., None] & ~np.isnan(scores), scores, -np.inf)
        scores = np.where(np.isneginf(scores).all(axis=0), 0.0, scores)
        return scores + np.log(counts)[..., None], np.asarray(~found.all(axis=0))
