"""How far the plug-in rule and empirical risk minimisation fall short of the Bayes risk.

A learnt rule's excess risk is the mean, over rows, of what its action costs more than the best one
under the true posterior. That is 0 wherever the two agree, so few test rows measure it well.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy
from sklearn.base import clone

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, ratio, safe_log
from genlearn.core.levels import positions
from genlearn.core.messages import held_warnings, show, show_all, warn
from genlearn.core.threads import ordered_map
from genlearn.distributions import Univariate
from genlearn.distributions.families import (
    Categorical,
    Multinomial,
    MultivariateNormal,
    find_family,
)
from genlearn.distributions.likelihood.maximum import fixed_values, maximize
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.likelihood.starts import allowed
from genlearn.distributions.newton import least_curvature
from genlearn.evaluation.studies.estimation import by_name
from genlearn.evaluation.studies.results import RuleStudy
from genlearn.mixture.factors.stated import Term
from genlearn.model.classical.stated import (
    StatedMixture,
    action_losses,
    bayes_risk,
    from_uniform,
    prices,
    width_of,
)
from genlearn.model.model import Model
from genlearn.table.decoding import decode
from genlearn.table.frames import POLARS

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
        numbers = [
            member for term in terms for member in term.members if isinstance(member, Univariate)
        ]
        if self.family is not None and not (numbers and issubclass(self.family, Univariate)):
            raise ValueError("Another family can be studied only among families of one number.")
        fitted = [self.family or type(number) for number in numbers]
        if any(a.support.whole > b.support.whole for a, b in zip(fitted, numbers, strict=True)):
            raise ValueError(f"The {fitted[0].name} family cannot be fitted to continuous values.")
        if not isinstance(self.fixed, Mapping):
            raise ValueError(f"fixed must map parameters' names to values, not {show(fixed)}.")
        if unknown := [n for n in self.fixed if not any(n in fit.domains() for fit in fitted)]:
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
        counts = np.array([draw.used.sum(axis=0) for draw in drawn])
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


_TEST_ROWS = 4096
_BATCH_CELLS = 2**20
# Replicates of a batch share their test rows, so errors come from the scatter among batches.
_LEAST_BATCHES = 40


def _rows(known: StatedMixture, c: int, n: int, rng: np.random.Generator) -> Floats:
    cells = np.empty((n, width_of(known.terms)))
    for columns, members in known.terms:
        cells[:, columns] = members[c].sample(n, rng=rng).reshape(n, -1)
    return cells


def _test_rows(known: StatedMixture, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A Latin hypercube for each class, and the weights that make them the whole population."""
    classes = np.flatnonzero(known.priors).tolist()
    n, d = max(_TEST_ROWS // len(classes), 256), width_of(known.terms)
    strata = np.broadcast_to(np.arange(n)[:, None], (n, d))
    cubes = ((rng.permuted(strata, axis=0) + rng.random((n, d))) / n for _ in classes)
    rows = [from_uniform(known.terms, c, u, rng) for c, u in zip(classes, cubes, strict=True)]
    return np.concatenate(rows), np.repeat(known.priors[classes] / n, n)


@dataclass(eq=False)
class _Learner:
    """Gives each replicate's actions on the test rows, and marks those that `failed` to learn."""

    name: str
    model: Model
    how: Any
    error: list[str] = field(default_factory=list)

    def actions(self, drawn: list[Drawn], at: Floats) -> tuple[Ints, Any]:
        if isinstance(self.how, PlugIn):
            log_joint, lacking = self.how.log_joint(drawn, at)
            return action_losses(log_joint, prices(self.model)).argmin(axis=0), lacking
        table, actions, failed = self._table(at), [], []
        for r in range(drawn[0].used.shape[1]):
            parts = [draw.cells[draw.used[:, r] > 0, r] for draw in drawn]
            counts = np.array([len(part) for part in parts])
            try:
                with held_warnings():
                    actions.append(self._decided(np.concatenate(parts), counts, table))
                failed.append(False)
            except Exception as error:
                self.error[:] = self.error or [f"{type(error).__name__}: {error}"]
                actions.append(np.full(len(at), (counts @ prices(self.model)).argmin()))
                failed.append(True)
        return np.array(actions), np.array(failed)

    def _table(self, cells: Floats) -> Any:
        schema = self.model.schema
        return cells if schema.all_numbers and not schema.named else decode(schema, cells, POLARS)

    def _decided(self, cells: Floats, counts: Ints, table: Any) -> Ints:
        model = self.model
        fitted = clone(self.how).fit(self._table(cells), model.labels.repeat(counts))
        if hasattr(fitted, "predict_proba"):
            ordered = prices(model)[positions(fitted.classes_.tolist(), model.classes)]
            return np.asarray((np.asarray(fitted.predict_proba(table)) @ ordered).argmin(axis=1))
        # A class stands for the action that is best if it is certain.
        classes = positions(np.asarray(fitted.predict(table)).tolist(), model.classes)
        return np.asarray(prices(model).argmin(axis=1)[classes])


def _learners(model: Model, estimators: Any, family: Any, fixed: Any) -> list[_Learner]:
    learners, terms = [], model.part(StatedMixture).terms
    for name, rule in by_name(estimators).items():
        if isinstance(rule, str) and rule == "mle":
            rule = PlugIn(terms, family, fixed)
        elif isinstance(rule, type) or not (hasattr(rule, "fit") and hasattr(rule, "predict")):
            raise ValueError(
                'For a rule, an estimator is "mle" or a classifier such as '
                f"gl.GaussianDiscriminant(), not {show(rule)}."
            )
        learners.append(_Learner(str(name), model, rule))
    return learners


def _simulate(model: Model, learners: list[_Learner], size: int, repeats: int, seed: int) -> Floats:
    """(batches, learners, 3): the replicates, their total excess risk, and how many failed."""
    known, table = model.part(StatedMixture), prices(model)
    cells = (size + _TEST_ROWS) * (width_of(known.terms) + len(table))
    starts = range(0, repeats, max(min(_BATCH_CELLS // cells, repeats // _LEAST_BATCHES), 1))

    def batch(start: int) -> list[list[float]]:
        rng, count = np.random.default_rng([seed, size, start]), min(starts.step, repeats - start)
        drawn = []
        for c, counts in enumerate(rng.multinomial(size, known.priors, count).T):
            most = max(counts.max(), 1)
            rows = _rows(known, c, most * count, rng).reshape(most, count, -1)
            drawn.append(Drawn(rows, (np.arange(most)[:, None] < counts).astype(np.float64)))
        at, weights = _test_rows(known, rng)
        losses = action_losses(safe_log(known.priors)[:, None] + known.class_scores(at), table)
        regret, places = (losses - losses.min(axis=0)) * weights, np.arange(len(at))
        answers = (learner.actions(drawn, at) for learner in learners)
        return [[count, regret[taken, places].sum(), failed.sum()] for taken, failed in answers]

    # Another library's classifier need not be safe on threads.
    threads = None if all(isinstance(learner.how, PlugIn) for learner in learners) else 1
    totals = ordered_map(batch, starts, threads)
    return np.array(progress.collected(f"Samples of {size:,}", totals, len(starts)))


def _figures(batches: Floats, risk: float) -> Mapping[str, Any]:
    counts, totals, failed = batches.T
    excess = totals.sum() / counts.sum()
    scatter = ((totals - excess * counts) ** 2).sum() * len(counts) / (len(counts) - 1)
    error = math.sqrt(scatter) / counts.sum()
    figures = {"excess_risk": excess, "excess_risk_stderr": error}
    return figures | {"risk": risk + excess, "risk_stderr": error, "failed": int(failed.sum())}


def study_rule(
    model: Model,
    sizes: list[int],
    repeats: int,
    estimators: Any,
    family: Any,
    fixed: Any,
    seed: int,
) -> RuleStudy:
    if not model.has(StatedMixture):
        raise ValueError(
            "The truth of a study is a distribution, or a rule from gl.bayes_rule, and not a "
            "fitted model. For learning curves on a table, use gl.compare."
        )
    learners, risk = _learners(model, estimators, family, fixed), bayes_risk(model)
    batches = {size: _simulate(model, learners, size, repeats, seed) for size in sizes}
    rows, notes = [], []
    for j, learner in enumerate(learners):
        lines_of_size = [
            {"estimator": learner.name, "size": size, **_figures(found[:, j], risk.value)}
            for size, found in batches.items()
        ]
        rows += lines_of_size
        if learner.error:
            notes.append(
                f"Where {show(learner.name)} failed, it decides by the classes' shares alone. It "
                f"raised {learner.error[0]}"
            )
        elif any(row["failed"] for row in lines_of_size):
            notes.append(
                f"Where {show(learner.name)} failed, the sample gave no estimate for some class, "
                "which the rule then rules out. Those replicates count in its risk."
            )
        if all(row["failed"] == repeats for row in lines_of_size) and model.priors.all():
            warn(f"{show(learner.name)} failed in every replicate. {notes[-1]}")
    return RuleStudy(
        table=pl.DataFrame(rows),
        classes=model.classes,
        bayes_risk=risk.value,
        bayes_risk_error=risk.error,
        repeats=repeats,
        notes=tuple(notes),
    )
