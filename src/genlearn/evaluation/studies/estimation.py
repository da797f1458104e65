"""An estimator's bias, variance and coverage by sample size, and sample size planning."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from genlearn.core import progress
from genlearn.core.arrays import Floats, Seed
from genlearn.core.messages import show, show_all, suggest, warn
from genlearn.core.threads import ordered_map
from genlearn.distributions import Distribution
from genlearn.distributions.likelihood.profile import normal_point
from genlearn.evaluation.studies.experiments import Estimates, Experiment, experiment_on
from genlearn.evaluation.studies.results import Study, as_count, as_sizes

if TYPE_CHECKING:
    from genlearn.estimators.rule import BayesRule


@dataclass(eq=False)
class Rule:
    """Maximum likelihood, which fits a whole batch of samples at once."""

    name: str
    experiment: Experiment

    def __call__(self, samples: Any) -> Estimates:
        return self.experiment.maximize(samples)

    def estimated(self) -> list[str]:
        return list(self.experiment.names)

    def notes(self) -> list[str]:
        return []


@dataclass(eq=False)
class OwnRule(Rule):
    """A function of one sample. It shows what it estimates only by what it returns."""

    function: Callable[[Any], Any]
    _seen: set[str] = field(default_factory=set)
    _remarks: dict[str, str] = field(default_factory=dict)

    def __call__(self, samples: Any) -> Estimates:
        values, errors = np.full((2, len(self.experiment.names), samples.shape[1]), np.nan)
        for j in range(samples.shape[1]):
            try:
                # A copy, since the function may sort it, and the next rule sees the same sample.
                answer = self.function(samples[:, j].copy())
            except Exception as error:
                raised = f"{show(self.name)} raised {type(error).__name__}: {error}"
                self._remarks.setdefault("raised", raised)
                continue
            if answer is not None and getattr(answer, "converged", True):
                self._record(getattr(answer, "params", answer), values[:, j])
                if hasattr(answer, "stderr"):
                    self._record(answer.stderr, errors[:, j])
        return Estimates(values, None if np.isnan(errors).all() else errors)

    def _named(self, answer: Any) -> Mapping[str, Any]:
        names = self.experiment.names
        if isinstance(answer, Mapping):
            return self.experiment.entries(answer)
        listed = np.ravel(answer)
        if len(listed) not in (1, len(names)):
            raise ValueError(
                f"The estimator {show(self.name)} returned {len(listed)} numbers for the "
                f"parameters {show_all(names)}. Return one for each, or a dict by name."
            )
        if len(listed) < len(names) and "first" not in self._remarks:
            self._remarks["first"] = (
                f"{show(self.name)} returns one number, taken for {names[0]}. For another "
                f"parameter return a dict, as in {{{names[1]!r}: value}}."
            )
        return dict(zip(names, listed, strict=False))

    def _record(self, answer: Any, out: Floats) -> None:
        names, named = self.experiment.names, self._named(answer)
        for name, value in named.items():
            if name in names:
                self._seen.add(name)
                try:
                    out[names.index(name)] = value
                except (TypeError, ValueError):
                    raise ValueError(
                        f"The estimator {show(self.name)} must return a number for {name}, not "
                        f"{show(value)}."
                    ) from None
            elif name not in self.experiment.held:
                raise ValueError(
                    f"The estimator {show(self.name)} returned {show(name)}, which is not a "
                    f"parameter of {self.experiment.family}. {suggest(name, names)}"
                )

    def estimated(self) -> list[str]:
        return [name for name in self.experiment.names if name in self._seen or not self._seen]

    def notes(self) -> list[str]:
        return list(self._remarks.values())


def _name_of(estimator: Any) -> str:
    unnamed = type(estimator).__name__ if hasattr(estimator, "fit") else "estimator"
    return str(getattr(estimator, "__name__", unnamed)).strip("<>")


def by_name(estimators: Any) -> Mapping[Any, Any]:
    """From one estimator, a list of them or a mapping from their names. None is "mle"."""
    # A pipeline or a forest can be iterated over, but is one estimator.
    several = isinstance(estimators, Iterable) and not isinstance(estimators, str)
    several = several and not hasattr(estimators, "fit")
    if isinstance(estimators, Mapping) and estimators:
        return estimators
    estimators = "mle" if estimators is None else estimators
    named: dict[str, Any] = {}
    for place, item in enumerate(estimators if several else [estimators], start=1):
        name = item if isinstance(item, str) else _name_of(item)
        named[f"{name} {place}" if name in named else name] = item
    if not named:
        raise ValueError('estimators is empty. Give "mle", or one of your own.')
    return named


def as_rules(estimators: Any, experiment: Experiment) -> list[Rule]:
    """From "mle" or a function, a list of those, or a mapping from their names."""
    rules: list[Rule] = []
    for name, rule in by_name(estimators).items():
        if callable(rule):
            rules.append(OwnRule(str(name), experiment, rule))
        elif isinstance(rule, str) and rule == "mle":
            rules.append(Rule(str(name), experiment))
        else:
            raise ValueError(f'An estimator is "mle" or a function of a sample, not {show(rule)}.')
    return rules


# This many estimates are kept for the histograms.
KEPT = 10_000
_RATES = ("miss_rate", "coverage", "sandwich_coverage")


@dataclass(frozen=True, eq=False)
class Tally:
    """One estimator's replicates at one size. The q parameters are on the last axis.

    `powers[p]` is the sum of the finite estimates' p-th powers about their `mean`, for p up to 4.
    `events` counts those that miss and whose two kinds of interval cover, or is NaN.
    """

    repeats: int
    mean: Floats
    powers: Floats
    events: Floats
    kept: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, estimates: Estimates, targets: Floats, epsilon: Floats, z: float) -> Self:
        values = estimates.values.T
        found = np.isfinite(values)
        count = found.sum(axis=0)
        mean = np.where(found, values, 0.0).sum(axis=0) / np.maximum(count, 1)
        centred = np.where(found, values - mean, 0.0)
        squares = centred * centred
        powers = [found, centred, squares, squares * centred, squares * squares]
        distance, none = np.where(found, abs(values - targets), np.nan), np.full(len(mean), np.nan)
        # 0.4 is no farther than 0.1 from 0.3, although in floating point it seems so.
        misses = (distance > epsilon * (1 + 1e-9)).sum(axis=0)
        events = [np.where(np.isnan(targets + epsilon), np.nan, misses)]
        # A replicate without a standard error has no interval, and so covers nothing.
        events += [
            none if errors is None else (distance <= z * errors.T).sum(axis=0)
            for errors in estimates[1:]
        ]
        sums = np.array([power.sum(axis=0) for power in powers])
        return cls(len(values), mean, sums, np.array(events), values[:KEPT])

    def _about(self, centre: Floats) -> Floats:
        shift = self.mean - centre
        return np.array(
            [
                sum(math.comb(p, i) * self.powers[i] * shift ** (p - i) for i in range(p + 1))
                for p in range(5)
            ]
        )

    @np.errstate(all="ignore")
    def __add__(self, other: Self) -> Self:
        share = other.powers[0] / np.maximum(self.powers[0] + other.powers[0], 1)
        mean = self.mean + share * (other.mean - self.mean)
        events = np.array([self.events, other.events])
        return type(self)(
            self.repeats + other.repeats,
            mean,
            self._about(mean) + other._about(mean),
            np.where(np.isnan(events).all(axis=0), np.nan, np.nansum(events, axis=0)),
            np.concatenate([self.kept, other.kept[: KEPT - len(self.kept)]]),
        )

    @np.errstate(all="ignore")
    def figures(self, targets: Floats, expected: Floats, bound: Floats) -> dict[str, Floats]:
        """The columns of a study's table. `expected` is the asymptotic variance at this size."""
        n = self.powers[0]
        mean = np.where(n > 0, self.mean, np.nan)
        variance, third, fourth = np.where(n > 1, self.powers[2:] / n, np.nan)
        bias, unsteadiness = mean - targets, fourth - variance**2
        efficiency = np.where(variance > 0, bound / variance, np.nan)
        rates = dict(zip(_RATES, self.events / n, strict=True))
        rates |= {name: np.where(np.isnan(expected), np.nan, rates[name]) for name in _RATES[1:]}
        # Each figure is nearly a mean over replicates, and these are its terms' variances.
        scatter = {
            "bias": variance,
            "variance": unsteadiness,
            "mse": unsteadiness + 4 * bias * (third + bias * variance),
            "efficiency": unsteadiness * (efficiency / variance) ** 2,
            **{name: rate * (1 - rate) for name, rate in rates.items()},
        }
        return {
            "truth": targets,
            "mean": mean,
            "bias": bias,
            "variance": variance,
            "mse": variance + bias**2,
            "cramer_rao": bound,
            "efficiency": efficiency,
            **rates,
            "failed": (self.repeats - n).astype(np.int64),
            "asymptotic_variance": expected,
            **{
                f"{name}_stderr": np.sqrt(value.clip(0) / (n - 1))
                for name, value in scatter.items()
            },
        }


# A batch of replicates has about this many cells, whatever the repeats and the threads.
_BATCH_CELLS = 2**17


def _simulate(
    experiment: Experiment,
    rules: list[Rule],
    size: int,
    repeats: int,
    margins: tuple[Floats, float],
    seed: int,
) -> list[Tally]:
    """Every rule sees the same samples, and they depend on no other size or rule."""
    starts = range(0, repeats, math.ceil(_BATCH_CELLS / (size * experiment.width)))

    def batch(start: int) -> list[Tally]:
        rng = np.random.default_rng([seed, size, start])
        samples = experiment.draw(size, min(starts.step, repeats - start), rng)
        with np.errstate(all="ignore"):
            return [Tally.of(rule(samples), experiment.targets, *margins) for rule in rules]

    # A user's function need not be safe on threads.
    threads = 1 if any(isinstance(rule, OwnRule) for rule in rules) else None
    totals: list[Tally] = []
    with progress.task(f"Samples of {size:,}", len(starts)) as advance:
        for parts in ordered_map(batch, starts, threads):
            totals = [a + b for a, b in zip(totals, parts, strict=True)] if totals else parts
            advance()
    return totals


def _rows(rule: Rule, size: int, tally: Tally) -> pl.DataFrame:
    experiment = rule.experiment
    expected = experiment.variances / size
    bound = expected if experiment.correct else expected * np.nan
    keys = {"estimator": rule.name, "parameter": experiment.names, "size": size}
    frame = pl.DataFrame(keys | tally.figures(experiment.targets, expected, bound))
    frame = frame.with_columns(pl.col("size").cast(pl.Int64)).fill_nan(None)
    return frame.filter(pl.col("parameter").is_in(rule.estimated()))


def _failures(rule: Rule, rows: pl.DataFrame, repeats: int) -> Iterator[str]:
    worst = rows.group_by("size", maintain_order=True).agg(pl.max("failed")).rows()
    if listed := [f"{failed:,} at size {size:,}" for size, failed in worst if failed]:
        yield (
            f"Of {repeats:,} replicates, {show(rule.name)} has no finite estimate in "
            f"{', '.join(listed)}. Its other figures describe the rest."
        )
    if (rows["failed"] == repeats).all():
        warn(" ".join([f"{show(rule.name)} failed in every replicate.", *rule.notes()]))


def study(
    distribution: "Distribution | BayesRule",
    *,
    sizes: int | Iterable[int] = (10, 30, 100, 300),
    repeats: int | None = None,
    family: Any = None,
    estimators: Any = None,
    epsilon: float | Mapping[str, float] = 0.1,
    level: float = 0.95,
    fixed: Mapping[str, Any] | None = None,
    rng: Seed = None,
) -> Any:
    """Draw `repeats` samples of each size from `distribution`, and see how the estimates fall.

    For a rule from `bayes_rule`, see how far the rule that is learnt from each sample falls short
    of the Bayes risk.

    Parameters
    ----------
    distribution
        The truth: a distribution, or a rule from `bayes_rule`.
    sizes : int or ints
    repeats : int, optional
        By default 10,000, and for a rule 1,000.
    family : name or class, optional
        What is fitted in place of the true family.
    estimators : "mle", a function, a list of those, or a mapping from their names
        A function takes one sample. It returns a dict by parameter, a number for each parameter or
        for the first alone, a distribution, or a fit, whose standard errors then give its coverage.
        If it raises or returns None or NaN, that replicate has failed. For a rule, classifiers
        take the place of functions, and "mle" is the plug-in rule.
    epsilon : float or mapping by parameter
        An estimate misses if it is farther than this from the truth.
    level : float
        Of the Wald intervals whose coverage is counted.
    fixed : mapping, optional
        As for `fit`.
    rng : int or numpy.random.Generator, optional

    Notes
    -----
    The result's `table` has a row for each `estimator`, `parameter` and `size`: the `truth`, the
    `mean` estimate, its `bias`, `variance` and `mse`, the bound `cramer_rao`, the `efficiency`
    (which a biased estimator can push above 1), the `miss_rate`, the `coverage` and
    `sandwich_coverage`, and the `asymptotic_variance` that theory expects. `failed` counts the
    replicates without an estimate, which the other columns leave out. Monte Carlo errors are in
    `bias_stderr` and so on. Under a wrong family, the truth is its nearest member. `sample_sizes`
    has the sizes that reach `epsilon`.

    For a rule, the table has `excess_risk` and `risk`. A sample that gives some class no estimate
    counts as `failed`, and still counts in the risk.

    Examples
    --------
    >>> from genlearn import Poisson
    >>> study(Poisson(rate=2), sizes=[10, 100], repeats=100).table["cramer_rao"].round(9).to_list()
    [0.2, 0.02]
    """
    sizes, seed = as_sizes(sizes, 1), int(np.random.default_rng(rng).integers(2**63))
    model = getattr(distribution, "_model", None)
    repeats = as_count("repeats", (1000 if model else 10_000) if repeats is None else repeats, 2)
    if model is not None:
        # Only this study needs scikit-learn, which takes a second to import.
        from genlearn.evaluation.studies.excess_risk import study_rule

        return study_rule(model, sizes, repeats, estimators, family, fixed, seed)
    experiment = experiment_on(distribution, family, fixed)
    rules, margins = as_rules(estimators, experiment), experiment.by_name("epsilon", epsilon)
    z = normal_point(level)
    tallies = {
        size: _simulate(experiment, rules, size, repeats, (margins, z), seed) for size in sizes
    }
    frames, kept, notes = [], {}, list(experiment.notes)
    for r, rule in enumerate(rules):
        rows = pl.concat(_rows(rule, size, tallies[size][r]) for size in sizes)
        frames += rows.partition_by("parameter")
        notes += [*rule.notes(), *_failures(rule, rows, repeats)]
        for size in sizes:
            for name, values in zip(experiment.names, tallies[size][r].kept.T, strict=True):
                kept[rule.name, name, size] = values[np.isfinite(values)]
    return Study(
        table=pl.concat(frames),
        distribution=experiment.truth,
        family=experiment.family,
        repeats=repeats,
        epsilon=dict(zip(experiment.names, margins.tolist(), strict=True)),
        level=level,
        sample_sizes=sizes_needed(experiment, margins, level),
        notes=tuple(notes),
        _estimates=kept,
    )


@np.errstate(all="ignore")
def sizes_needed(experiment: Experiment, epsilon: Floats, level: float) -> dict[str, int]:
    """For each parameter that has both an `epsilon` and an asymptotic variance."""
    sizes = experiment.variances * (normal_point(level) / epsilon) ** 2
    pairs = zip(experiment.names, sizes, strict=True)
    return {name: max(math.ceil(size), 1) for name, size in pairs if np.isfinite(size)}


def sample_size(
    distribution: Distribution,
    epsilon: float | Mapping[str, float],
    *,
    level: float = 0.95,
    relative: bool = False,
    fixed: Mapping[str, Any] | None = None,
) -> int:
    """The least size at which each estimate lies within `epsilon` with probability `level`.

    The answer is ``z**2 * inverse(information) / epsilon**2``, which rests on the estimate being
    normal. Check a small one with `study`.

    Parameters
    ----------
    distribution
        A guess at the truth.
    epsilon : float or mapping
        It holds for every parameter, or maps those that matter to their own.
    level : float
    relative : bool
        Whether `epsilon` is a share of the parameter.
    fixed : mapping, optional
        The parameters that will not be estimated.

    Examples
    --------
    >>> from genlearn import Bernoulli
    >>> sample_size(Bernoulli(p=0.5), 0.03)
    1068
    """
    experiment = experiment_on(distribution, None, fixed)
    if not experiment.correct:
        raise ValueError(f"fixed must agree with the distribution, {distribution}.")
    margins = experiment.by_name("epsilon", epsilon)
    asked = np.array(experiment.names)[~np.isnan(margins)].tolist()
    if not asked:
        raise ValueError("epsilon is empty. Give the precision of at least one parameter.")
    sizes = sizes_needed(experiment, margins * (abs(experiment.targets) if relative else 1), level)
    if lacking := [name for name in asked if name not in sizes]:
        cause = " ".join(experiment.notes) or "A share of 0 is no margin; give an absolute one."
        raise ValueError(f"No sample size follows for {show_all(lacking)}. {cause}")
    return max(sizes.values())
