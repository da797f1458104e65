"""A mixture as the part of a model that has exact marginals and conditionals."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats, Ints, safe_log
from genlearn.core.membership import everywhere
from genlearn.core.records import record
from genlearn.distributions import Domain
from genlearn.mixture.factors import take_columns
from genlearn.mixture.factors.base import Allowed, Expected
from genlearn.mixture.joint import Condition, Given, Joint, Sampler, impossible, log_total
from genlearn.mixture.prefixes import Prefixes
from genlearn.mixture.transforms import Curve, Warp
from genlearn.model.abilities import ClassScorer, Density, Draw, Filler, RowDrawer


@record("mixture")
@dataclass(frozen=True, eq=False)
class Mixture(ClassScorer, Density, RowDrawer, Filler):
    """`joint` is the density of encoded rows, after `warp` if there is one."""

    joint: Joint
    warp: Warp | None = None

    does = "describe its columns one by one"

    def check(self, widths: Ints, n_classes: int) -> None:
        self.joint.check(widths, n_classes)
        if self.warp is not None:
            self.warp.check(widths)

    @property
    def size(self) -> int:
        return self.joint.k

    @property
    def n_groups(self) -> int:
        return self.joint.k

    @property
    def priors(self) -> Floats:
        return self.joint.priors

    def with_priors(self, priors: Floats) -> Self:
        return dataclasses.replace(self, joint=dataclasses.replace(self.joint, priors=priors))

    def families(self, width: int) -> dict[int, str]:
        return {j: factor.family for factor in self.joint.factors for j in factor.columns.tolist()}

    def require_cells(self) -> None:
        _ = self.joint.cell_factors

    def unsupported(self, cells: Floats) -> dict[int, float]:
        return self.joint.unsupported(cells)

    def supports(self) -> dict[int, Domain]:
        factors = self.joint.cell_factors
        return {
            j: factor.support
            for factor in factors
            if factor.support
            for j in factor.columns.tolist()
        }

    @cached_property
    def curves(self) -> dict[int, Curve]:
        warp = self.warp
        return {} if warp is None else dict(zip(warp.columns.tolist(), warp.curves, strict=True))

    def latent(self, cells: Floats) -> Floats:
        """The rows as `joint` sees them."""
        return cells if self.warp is None else self.warp.forward(cells)

    def _unwarped(self, latent: Floats) -> Floats:
        """In place."""
        for j, curve in self.curves.items():
            latent[:, j] = curve.inverse(latent[:, j])
        return latent

    def class_scores(self, cells: Floats) -> Floats:
        return self.joint.class_log_prob(self.latent(cells), relative=True)

    def prefix_scores(self, prefixes: Prefixes) -> Floats:
        return prefixes.through(self.latent).class_log_prob(self.joint)

    def log_prob(self, cells: Floats) -> Floats:
        total = log_total(self.joint.class_log_prob(self.latent(cells)), safe_log(self.priors))
        return total if self.warp is None else total + self.warp.log_jacobian(cells)

    def _on_latent_scale(self, j: int, condition: Condition) -> Allowed:
        if not isinstance(condition.allowed, tuple):
            return condition.allowed
        low, high = condition.allowed
        ends = self.curves[j].preimage(low, high) if j in self.curves else (low, high)
        if ends[0] == np.inf or ends[1] == -np.inf or (low < high and ends[0] >= ends[1]):
            why = "It keeps that column to the values of the training rows. Choose among those."
            raise impossible(condition.text, why)
        return ends

    def sampler(self, given: Given) -> Draw:
        labels = self.joint.owners if given.by_class else np.arange(self.joint.k)
        conditions = {
            j: self._on_latent_scale(j, condition) for j, condition in given.conditions.items()
        }
        sampler = Sampler(self.joint, given.labels[labels], conditions)

        def draw(n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
            latent, components = sampler.draw(n, rng)
            return self._unwarped(latent), labels[components]

        return draw

    def _shares(self, latent: Floats, classes: Ints) -> Floats:
        joint = self.joint
        within = safe_log(joint.weights[:, None] * (joint.owners[:, None] == classes))
        priors = np.where(classes < 0, joint.log_weights[:, None], within)
        return joint.responsibilities(latent, priors)

    def guess(self, cells: Floats, classes: Ints) -> Floats:
        latent, guess = self.latent(cells), np.full(cells.shape, np.nan)
        shares = self._shares(latent, classes)
        for factor in self.joint.cell_factors:
            places = enumerate(factor.columns.tolist())
            inverses = {at: self.curves[j].inverse for at, j in places if j in self.curves}
            x = take_columns(latent, factor.columns)
            guess[:, factor.columns] = factor.guess(x, shares, inverses)
        return guess

    @cached_property
    def _free(self) -> Sampler:
        return Sampler(self.joint, np.ones(self.joint.k, bool), {})

    def _completed(self, latent: Floats, cumulative: Floats, rng: np.random.Generator) -> Floats:
        """Draw a component for each row, and then the row's missing cells from it."""
        components = (cumulative[:-1] <= rng.random(len(latent)) * cumulative[-1]).sum(axis=0)
        drawn, counts = np.empty(latent.shape, order="F"), np.bincount(components, None, self.size)
        drawn[np.argsort(components, kind="stable")] = self._free.propose(counts, rng)[0].T
        for factor in self.joint.cell_factors:
            columns = factor.columns
            drawn[:, columns] = factor.complete(latent[:, columns], components, drawn[:, columns])
        return self._unwarped(drawn)

    def draws(
        self, cells: Floats, classes: Ints, streams: Sequence[np.random.Generator]
    ) -> list[Floats]:
        latent = self.latent(cells)
        cumulative = self._shares(latent, classes).cumsum(axis=0)
        return [self._completed(latent, cumulative, stream) for stream in streams]


@dataclass(frozen=True, eq=False)
class Opinions:
    """Of a `mixture` of jointly normal numbers, then tabulated categories, about some `cells`."""

    mixture: Mixture
    cells: Floats

    @cached_property
    def _latent(self) -> Floats:
        return self.mixture.latent(self.cells)

    @cached_property
    def _scores(self) -> Floats:
        """log p(component, observed cells), less each row's largest, of shape (k, n)."""
        joint, prior = self.mixture.joint, self.mixture.joint.log_weights[:, None]
        scores = joint.log_prob(self._latent, everywhere(len(self.cells), joint.k)) + prior
        scores = np.where(np.isfinite(scores.max(axis=0)), scores, prior)
        return np.asarray(scores - scores.max(axis=0))

    @cached_property
    def _by_factor(self) -> dict[int, Expected]:
        """Only a factor that is asked of a cell does its work."""
        return {}

    def of(self, j: int, rows: Ints) -> Floats:
        """A category's probabilities, (rows, levels), or a number's mean."""
        joint, curves = self.mixture.joint, self.mixture.curves
        f, factor = next(pair for pair in enumerate(joint.cell_factors) if j in pair[1].columns)
        columns = factor.columns.tolist()
        if f not in self._by_factor:
            inverses = {
                at: curves[column].inverse for at, column in enumerate(columns) if column in curves
            }
            x = take_columns(self._latent, factor.columns)
            self._by_factor[f] = factor.given_others(x, self._scores, joint.weights, inverses)
        return self._by_factor[f](columns.index(j), rows)
