"""`study`: an estimator's behaviour by sample size, measured by simulation."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from genlearn.core import Floats, Seed, progress
from genlearn.core.messages import show, warn
from genlearn.core.threads import ordered_map
from genlearn.distributions import Distribution
from genlearn.likelihood.contour import normal_point
from genlearn.studies.experiments import Experiment, experiment_on
from genlearn.studies.options import as_count, as_sizes
from genlearn.studies.planning import sizes_needed
from genlearn.studies.results import Study
from genlearn.studies.rules import OwnRule, Rule, as_rules
from genlearn.studies.tallies import Tally

if TYPE_CHECKING:
    from genlearn.estimators.rule import BayesRule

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
        from genlearn.studies.excess_risk import study_rule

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
