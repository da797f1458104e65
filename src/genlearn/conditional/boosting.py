"""Boosting with LightGBM, stopped early on held-out folds."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genlearn.conditional.forest import Forest, Tree, forest_of, trees_of
from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import warn
from genlearn.core.options import is_auto, require_choice, setting
from genlearn.core.threads import current_workers, map_fits, threads_each

FOLDS = 5
# Leaves are multiples of this, which is far below their noise and packs into two or three bytes.
_GRAIN = 2.0**-18
# LightGBM takes numbers below 1e-35 for zero, so it gets each column with this binary exponent at
# most. A power of two changes no digit, and so thresholds come back exactly.
_EXPONENT = 500
_LEAST_PATIENCE = 5
# From so many examples on, a booster is worth several threads.
_MANY_EXAMPLES = 150_000
# Thresholds are placed on a sample, of at least so many examples to a bin.
_EXAMPLES_A_BIN, _COARSE_BINS = 32, 16
MOST_LEAVES = 255
# From so many examples on, a run doubles its leaves whenever it has gone on for this total length.
_DOUBLING_EXAMPLES, _DOUBLING_LENGTH = 50_000, 5.0
_SHORTEST_STEP, _LONGEST_STEP = 0.01, 0.6
_METRICS = {"binary": "binary_logloss", "regression": "l2", "gamma": "gamma"}


class NoLightGBMError(ValueError):
    """LightGBM, or the OpenMP library that it needs, cannot be loaded."""


def lightgbm() -> Any:
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise NoLightGBMError(
            f"Boosted trees need LightGBM, which cannot be loaded ({error}). Install it with "
            "`pip install lightgbm`, and its OpenMP library with `brew install libomp` on macOS "
            "or `apt install libgomp1` on Debian."
        ) from None
    return lightgbm


@contextlib.contextmanager
def lightgbm_logging_restored() -> Iterator[None]:
    """LightGBM keeps a thread's last `verbosity`, so ours would silence the user's own calls."""
    try:
        yield
    finally:
        # Any call that names the default level restores it, and this one has nothing to say.
        options = {"verbosity": 1, "num_threads": 1, "min_data_in_bin": 1, "min_data_in_leaf": 1}
        lightgbm().Dataset(np.arange(4.0)[:, None], params=options).construct()


def wants_trees(option: Any) -> bool:
    """Whether to fit trees under the option `trees`. "auto" goes on if LightGBM cannot load."""
    require_choice("trees", option, ("auto", True, False))
    try:
        return bool(option and lightgbm())
    except NoLightGBMError as error:
        if not is_auto(option):
            raise
        warn(f"{error} The model is fitted without trees, as with {setting('trees', False)}.")
        return False


@dataclass(frozen=True)
class TreeSettings:
    """LightGBM's parameters under its own names, and how early stopping goes.

    The first `folds` of `FOLDS` folds are held out in turn, and their boosters are averaged. With
    `refit`, one booster on all examples, of their mean length, takes their place. Unless
    `grouped`, a split sets one level against all others, which overfits rare levels far less. If
    `cautious`, there are no trees unless held-out rows gain more than stopping gains by luck.
    `monotone` has the sign of the effect of each of the first features, or 0 for a free one.
    """

    learning_rate: float = 0.1
    num_leaves: int = 31
    num_iterations: int = 300
    min_data_in_leaf: int = 20
    feature_fraction_bynode: float = 0.7
    lambda_l2: float = 5.0
    max_bin: int = 255
    folds: int = 1
    refit: bool = False
    grouped: bool = True
    cautious: bool = False
    monotone: tuple[int, ...] = ()

    def with_effort(self, effort: float) -> "TreeSettings":
        """For about `effort` times the time, by more and shorter steps."""
        rate = float(np.clip(self.learning_rate / effort, _SHORTEST_STEP, _LONGEST_STEP))
        rounds = round(self.num_iterations * self.learning_rate / rate)
        return dataclasses.replace(self, learning_rate=rate, num_iterations=rounds)


class Examples(NamedTuple):
    """`features` (n, d), of which `nominal` marks the categories, and a `target` for each.

    `folds` numbers each example's fold below `FOLDS`, or is -1 where it is never held out.
    `start` is the score that trees add to: (n,), or (FOLDS, n) if it depends on the fold.
    The features `coarse` get only a few thresholds.
    """

    features: Floats
    nominal: Bools
    target: Floats
    weights: Floats
    folds: Ints
    start: Floats
    coarse: range = range(0)


class Boosted(NamedTuple):
    """The trees, or None if none helped, and those of each fold that was held out."""

    forest: Forest | None
    by_fold: list[Forest | None]


def _parameters(objective: str, settings: TreeSettings, seed: int) -> dict[str, Any]:
    return {
        "objective": objective,
        "metric": _METRICS[objective],
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.num_leaves,
        "min_data_in_leaf": settings.min_data_in_leaf,
        "feature_fraction_bynode": settings.feature_fraction_bynode,
        "lambda_l2": settings.lambda_l2,
        # A step of least squares can't overshoot, and the search for splits is quicker uncapped.
        "max_delta_step": 0.0 if objective == "regression" else 4.0,
        "min_data_per_group": settings.min_data_in_leaf,
        "max_cat_to_onehot": 4 if settings.grouped else 2**30,
        "max_bin": settings.max_bin,
        "feature_pre_filter": False,
        "boost_from_average": False,
        "num_threads": 1,
        # A layout that is not chosen by timing makes the trees repeatable.
        "force_row_wise": True,
        "seed": seed % 2**31,
        "verbosity": -1,
    }


class _Run(NamedTuple):
    """A fold's trees, and the log likelihood that they add to its examples."""

    trees: list[Tree]
    gain: float


@dataclass(frozen=True, eq=False)
class _Booster:
    examples: Examples
    parameters: dict[str, Any]
    settings: TreeSettings

    @functools.cached_property
    def shifts(self) -> NDArray[np.intc]:
        """By how many binary places LightGBM's copy of each feature is moved."""
        features = self.examples.features
        largest = np.fmax(np.fmax.reduce(features, initial=0), -np.fmin.reduce(features, initial=0))
        return np.where(self.examples.nominal, 0, _EXPONENT - np.frexp(largest)[1]).astype(np.intc)

    def trees(self, booster: Any, rounds: int) -> list[Tree]:
        return [tree.rescaled(-self.shifts) for tree in trees_of(booster, rounds)]

    @functools.cached_property
    def binned(self) -> Any:
        features, nominal, target, weights = self.examples[:4]
        features = np.ldexp(features, self.shifts)
        options = {"categorical_feature": np.flatnonzero(nominal).tolist(), "weight": weights}
        return lightgbm().Dataset(features, target, params=self.parameters, **options).construct()

    def part(self, chosen: Bools, start: Floats) -> Any:
        rows = np.flatnonzero(chosen)
        return self.binned.subset(rows).construct().set_init_score(start[rows])

    def stopped_early(self, advance: Callable[[], None], fold: int) -> _Run:
        """The trees up to the one after which the fold's loss is least, which may be none."""
        held, start = self.examples.folds == fold, self.examples.start
        if (
            not (held.any() and self.settings.num_iterations)
            or (~held).sum() < 2 * self.settings.min_data_in_leaf
        ):
            return _Run([], 0.0)
        start = start[fold] if start.ndim == 2 else start
        booster = lightgbm().Booster(self.parameters, self.part(~held, start))
        booster.add_valid(self.part(held, start), "held")
        first = least = booster.eval_valid()[0][2]
        best, n_trees, leaves = 0, 0, self.settings.num_leaves
        patience = max(round(1.5 / self.settings.learning_rate), _LEAST_PATIENCE)
        period = round(_DOUBLING_LENGTH / self.settings.learning_rate)
        for done in range(1, self.settings.num_iterations + 1):
            # Real gains are greatest at first, so a run that has had few needs less patience.
            waited = self.settings.cautious and done - best > _LEAST_PATIENCE + best // 2
            if waited or done - best > patience:
                break
            if not done % period and len(held) >= _DOUBLING_EXAMPLES and leaves < MOST_LEAVES:
                booster.reset_parameter({"num_leaves": (leaves := min(2 * leaves, MOST_LEAVES))})
            # A round adds no tree if its root was offered only useless features. The next may.
            booster.update()
            advance()
            # Gains too small to matter would otherwise go on for ever where the target is sure.
            if (loss := booster.eval_valid()[0][2]) < least - 2e-5:
                least, best, n_trees = loss, done, booster.current_iteration()
        gain = first - least
        if best and self.parameters["objective"] == "regression":
            gain = np.log(first / max(least, 1e-12)) / 2
        return _Run(self.trees(booster, n_trees), gain * held.sum())

    def on_all(self, rounds: int) -> list[Tree]:
        start = np.atleast_2d(self.examples.start).mean(axis=0)
        booster = lightgbm().Booster(self.parameters, self.binned.set_init_score(start))
        for _ in range(rounds):
            booster.update()
        return self.trees(booster, rounds)

    def averaged(self, runs: list[list[Tree]]) -> Forest | None:
        trees = [
            tree._replace(values=np.rint(tree.values / len(runs) / _GRAIN) * _GRAIN)
            for run in runs
            for tree in run
        ]
        return forest_of(trees, self.examples.nominal) if trees else None


@lightgbm_logging_restored()
def _on_worker(booster: _Booster, fold: int) -> _Run:
    return booster.stopped_early(lambda: None, fold)


@lightgbm_logging_restored()
def boost(
    examples: Examples, objective: str, settings: TreeSettings, seed: int, n_threads: int | None = 1
) -> Boosted:
    """Fit trees for the objective "binary" (log-odds), "regression" or "gamma" (a log mean)."""
    parameters, workers = _parameters(objective, settings, seed), current_workers()
    sampled = max(len(examples.target) // 20, _EXAMPLES_A_BIN * settings.max_bin)
    parameters["bin_construct_sample_cnt"] = sampled
    if examples.coarse:
        parameters["max_bin_by_feature"] = [
            _COARSE_BINS if j in examples.coarse else settings.max_bin
            for j in range(len(examples.nominal))
        ]
    if signs := settings.monotone:
        parameters["monotone_constraints"] = [*signs, *[0] * (len(examples.nominal) - len(signs))]
    if len(examples.target) >= _MANY_EXAMPLES:
        # Threads that each sum whole columns give the same trees, however many they are.
        layout = {"force_row_wise": False, "force_col_wise": True, "deterministic": True}
        parameters |= layout | {"num_threads": threads_each(n_threads, settings.folds)}
    booster = _Booster(examples, parameters, settings)
    is_idle = not settings.num_iterations or len(examples.target) <= 2 * settings.min_data_in_leaf
    if not (is_idle or workers):
        # Threads share the binned examples, so they are made first. Workers each make their own.
        _ = booster.binned
    with progress.task("Boosting trees") as advance:
        fit = functools.partial(booster.stopped_early, advance)
        if workers:
            fit = functools.partial(_on_worker, booster)
        found = list(map_fits(fit, range(settings.folds), n_threads))
    # Each fold chose its own number of trees, which Akaike's criterion prices at about one nat.
    by_luck = settings.cautious and sum(run.gain for run in found) < 1 + 0.75 * settings.folds
    runs = [[] if by_luck else run.trees for run in found]
    by_fold = [booster.averaged([run]) for run in runs]
    if settings.refit and any(runs):
        runs = [booster.on_all(round(1.1 * sum(map(len, runs)) / len(runs)))]
    elif len(runs) == 1:
        return Boosted(by_fold[0], by_fold)
    return Boosted(booster.averaged(runs), by_fold)
