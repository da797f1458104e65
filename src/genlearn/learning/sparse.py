"""Fitting naive Bayes to sparse rows: the same model as on dense ones."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import ratio
from genlearn.core.reach import Shares
from genlearn.factors.multinomial import Totals
from genlearn.factors.statistics import Moments, Statistics, Summary
from genlearn.kernels.sparse import add_totals
from genlearn.learning.driver import complete
from genlearn.learning.plan import Plan
from genlearn.learning.recipes import Recipe
from genlearn.models.joint import Joint
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model, Training
from genlearn.models.sparse import SparseJoint
from genlearn.sources.base import Block
from genlearn.sources.sparse import Sparse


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
        joint, kept = run.joint, None
    else:
        joint, training, kept = plan.estimate(summary), Training(summary.mass), summary
    return Model(source.schema, source.target, source.survey(), training, (Mixture(joint),), kept)
