"""Naive Bayes on sparse rows: the same model as on dense ones, from the stored cells alone."""

import dataclasses
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.core.arrays import ratio, safe_log
from genlearn.core.reach import Reach, Shares
from genlearn.factors import Factor, Independent
from genlearn.factors.multinomial import Proportions, log_factorial
from genlearn.factors.multinomial_learner import Totals
from genlearn.factors.statistics import Moments, Statistics
from genlearn.kernels.sparse import add_products, add_totals
from genlearn.learning.driver import complete
from genlearn.learning.plan import Plan, Summary
from genlearn.learning.recipes import Recipe
from genlearn.models.joint import Joint
from genlearn.models.model import Model, Training
from genlearn.sources.base import Block
from genlearn.sources.sparse import ONLY_COUNTS, Sparse, SparseCells


def _by_column(slopes: Floats) -> Floats:
    """From (k, d) to (d, k), so that one read serves several components."""
    return np.ascontiguousarray(slopes.T)


def _product(cells: SparseCells, table: Floats, k: int) -> Floats:
    out = np.zeros((k, len(cells)))
    add_products(*cells.stored, cells.presence, table, out)
    return out


class Linear(NamedTuple):
    """A factor's log probability as `intercept + slopes @ row`, so that zeros cost nothing.

    Only without smoothing are there `unseen` columns, which no component allows to be above
    zero, and `required` ones (k, d), without which a component is impossible.
    """

    intercept: Floats
    slopes: Floats
    unseen: Bools
    required: Floats | None = None


def _linear(factor: Factor) -> Linear:
    if isinstance(factor, Proportions):
        slopes = safe_log(factor.probabilities)
        slopes[:, ~factor.allowed] = 0.0
        return Linear(np.zeros(factor.k), _by_column(slopes), ~factor.allowed)
    if not (isinstance(factor, Independent) and factor.distribution.name == "bernoulli"):
        raise ValueError(ONLY_COUNTS)
    p = factor.distribution.params["p"]
    certain, unseen = p == 1, ~p.any(axis=0)
    absent = np.log1p(-p, where=~certain, out=np.zeros_like(p))
    slopes = safe_log(p) - absent
    slopes[:, unseen] = 0.0
    required = certain & ~certain.all(axis=0)
    return Linear(
        absent.sum(axis=1), _by_column(slopes), unseen, required * 1.0 if required.any() else None
    )


# Logarithms of all the parameters cost more than scoring thousands of rows, so they are kept.
_FORMS: weakref.WeakKeyDictionary[Factor, Linear] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class SparseJoint(Joint):
    """A `Joint` of one multinomial or Bernoulli factor, whose methods take `SparseCells`."""

    linear: Linear

    @classmethod
    def of(cls, joint: Joint) -> Self:
        factor = joint.factors[0]
        if len(joint.factors) > 1:
            raise ValueError(ONLY_COUNTS)
        if factor not in _FORMS:
            _FORMS[factor] = _linear(factor)
        return cls(joint.priors, joint.owners, joint.weights, joint.factors, _FORMS[factor])

    def log_prob(self, cells: Any, reach: Reach, relative: bool = False) -> Floats:
        intercept, slopes, _, required = self.linear
        scores = _product(cells, slopes, self.k)
        scores += intercept[:, None]
        if required is not None:
            found = _product(cells, _by_column(required), self.k)
            scores[found < required.sum(axis=1, keepdims=True)] = -np.inf
        if not (relative or cells.presence):
            scores += self._log_orderings(cells)
        out = np.zeros(reach.shape)
        for component, slot, rows in reach.pairs():
            out[slot, rows] = scores[component, reach.rows[rows]]
        return out

    def _log_orderings(self, cells: SparseCells) -> Floats:
        """The logarithm of each row's multinomial coefficient."""
        stored, n = slice(cells.starts[0], cells.starts[-1]), len(cells)
        counts = np.where(self.linear.unseen[cells.columns[stored]], 0, cells.values[stored])
        counts, rows = counts.astype(np.float64), np.arange(n).repeat(np.diff(cells.starts))
        totals, repeats = (np.bincount(rows, x, n) for x in (counts, log_factorial(counts)))
        return np.asarray(log_factorial(totals.astype(np.float64)) - repeats)


@dataclass(frozen=True, eq=False)
class SparsePlan(Plan):
    """A plan of one multinomial or Bernoulli learner, for blocks of `SparseCells`."""

    @classmethod
    def of(cls, source: Sparse, recipe: Recipe) -> Self:
        # The columns are all alike, and going through 100,000 would take as long as the fit.
        inputs = source.schema.inputs
        plan = recipe.plan(dataclasses.replace(source.schema, inputs=inputs[:1]), source.n_classes)
        learner = dataclasses.replace(plan.learners[0], columns=np.arange(len(inputs)))
        return cls(plan.owners, (learner,))

    def summarize(self, block: Block, at: Joint | None = None) -> Summary:
        return super().summarize(block, at and SparseJoint.of(at))

    def summarize_shares(
        self, cells: Any, shares: Shares, at: Joint | None = None, log_likelihood: float = 0.0
    ) -> Summary:
        (learner,), (reach, weights), mass = self.learners, shares, shares.mass()
        totals = np.zeros((reach.k, len(learner.columns)))
        add_totals(
            cells.starts,
            cells.columns,
            cells.values,
            cells.presence,
            reach.rows,
            reach.spans,
            weights,
            totals,
        )
        statistics: Statistics = Totals(totals)
        if cells.presence:
            mean = np.minimum(ratio(totals, mass[:, None]), 1.0)
            count = np.broadcast_to(mass[:, None], mean.shape)
            statistics = Moments(count, mean, totals * (1 - mean))
        return Summary(mass, {learner.name: statistics}, log_likelihood)


def fit_sparse(source: Sparse, recipe: Recipe) -> Model:
    plan = SparsePlan.of(source, recipe)
    summary = source.fold(plan.summarize)
    if source.has_unlabeled:
        run = complete(source, plan, summary)
        training = Training(summary.mass, run.n_iter, run.converged, run.log_likelihood)
        return Model(source.schema, source.target, source.survey(), run.joint, training)
    joint, training = plan.estimate(summary), Training(summary.mass)
    return Model(source.schema, source.target, source.survey(), joint, training, summary)
