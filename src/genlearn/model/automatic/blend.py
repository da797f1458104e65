"""Stacking: a logarithmic opinion pool of generative classifiers and boosted trees."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional.base import Conditional, require_target
from genlearn.conditional.bins import LevelBins
from genlearn.conditional.boosted import ConditionalRecipe, fit_conditional
from genlearn.conditional.boosting import FOLDS, TreeSettings
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Bools, Floats, Ints, require_shape
from genlearn.core.limits import BUDGETS
from genlearn.core.records import record
from genlearn.io.sources.base import Block, part_of
from genlearn.mixture.joint import Joint
from genlearn.mixture.prefixes import Prefixes
from genlearn.mixture.transforms import View
from genlearn.model.abilities import ClassScorer

# Log-odds up to about this size count in full, and larger ones only by their logarithm.
_TRUSTED_ODDS = 3.0


def opinion(joints: tuple[Joint, ...], cells: Floats) -> Floats:
    """The log-odds of each class against the likeliest under the joints' average, (classes, n).

    A normal tail gives odds of thousands to a row that is merely unusual. Damping them lets the
    other models outvote one that is sure and wrong.
    """
    return _damped([joint.class_log_prob(cells, relative=len(joints) == 1) for joint in joints])


def _damped(runs: list[Floats]) -> Floats:
    if len(runs) == 1:
        scores = runs[0]
    else:
        each = np.array(runs)
        top = np.fmax(each.max(axis=0), -1e300)
        scores = top + np.log(np.exp(np.fmax(each - top, -700)).sum(axis=0))
    with np.errstate(invalid="ignore"):
        behind = np.fmin(np.fmax.reduce(scores, axis=0) - scores, 1e12)
    return np.asarray(-_TRUSTED_ODDS * np.log1p(behind / _TRUSTED_ODDS))


def observed_share(cells: Floats) -> Floats:
    return np.asarray(1 - np.isnan(cells).mean(axis=1))


@record("voter", weight=">=0")
@dataclass(frozen=True, eq=False)
class Voter:
    """The runs of one candidate, which see rows through the view of that name."""

    name: str
    view: str
    joints: tuple[Joint, ...]
    weight: float


def tree_opinion(forecast: Forecast) -> Floats:
    """The log-odds against the likeliest class, less those of the classes' shares in training."""
    assert isinstance(forecast.bins, LevelBins)
    scores = np.log(np.maximum(forecast.probabilities / forecast.bins.shares, 1e-300)).T
    return np.asarray((scores - scores.max(axis=0))[forecast.bins.places])


@record("tree_voter", usual=">0 <=1")
@dataclass(frozen=True, eq=False)
class TreeVoter:
    """p(class | row), with the `weights` and `offsets` of a blend in which it votes last.

    That blend counts in full for a row with at least the `usual` share of observed cells. With
    fewer it gives way to the generative voters alone, which integrate missing cells out exactly.
    """

    conditional: Conditional
    weights: Floats
    offsets: Floats
    usual: float

    def check(self, widths: Ints, n_classes: int, n_voters: int) -> None:
        require_target(self.conditional, widths, n_classes)
        require_shape("the weights beside the trees", self.weights, n_voters + 1)
        require_shape("the offsets beside the trees", self.offsets, n_classes)


@record("blend")
@dataclass(frozen=True, eq=False)
class Blend(ClassScorer):
    """Class scores are the voters' opinions times their weights, plus `offsets`.

    The offsets mend a lean that the voters share. They fade as cells are emptied, so that a row
    with no observed cell gets the priors.
    """

    views: dict[str, View]
    voters: tuple[Voter, ...]
    offsets: Floats
    trees: TreeVoter | None = None

    def check(self, widths: Ints, n_classes: int) -> None:
        if self.trees is not None:
            self.trees.check(widths, n_classes, len(self.voters))
        require_shape("offsets", self.offsets, n_classes)
        for voter in self.voters:
            view = self.views[voter.view]
            if view.warp is not None:
                view.warp.check(view.bins.widths(widths))
            for joint in voter.joints:
                joint.check(view.bins.widths(widths), n_classes)

    def class_scores(self, cells: Floats) -> Floats:
        seen = {name: view.forward(cells) for name, view in self.views.items()}
        return self._blended(
            observed_share(cells),
            lambda voter: opinion(voter.joints, seen[voter.view]),
            lambda score: score(cells),
        )

    def prefix_scores(self, prefixes: Prefixes) -> Floats:
        seen = {name: prefixes.through(view.forward) for name, view in self.views.items()}
        return self._blended(
            prefixes.observed_share(),
            lambda voter: _damped(list(map(seen[voter.view].class_log_prob, voter.joints))),
            prefixes.scored,
        )

    def _blended(
        self,
        observed: Floats,
        opinion_of: Callable[[Voter], Floats],
        scored: Callable[[Callable[[Floats], Floats]], Floats],
    ) -> Floats:
        """`scored` applies a function of cells to the rows at hand."""
        trees = self.trees
        weights, scores = np.array([[voter.weight] for voter in self.voters]), self.offsets[:, None]
        if trees is None:
            scores = scores * observed
        else:
            trust = np.minimum(observed / trees.usual, 1)
            weights = weights.reshape(-1, 1) * (1 - trust) + trees.weights[:-1, None] * trust
            scores = (scores * (1 - trust) + trees.offsets[:, None] * trust) * observed
            grown = scored(lambda cells: tree_opinion(trees.conditional.forecast(cells)))
            scores += trees.weights[-1] * trust * grown
        for voter, weight in zip(self.voters, weights, strict=True):
            if weight.any():
                scores += weight * opinion_of(voter)
        return np.asarray(scores)

    def families(self, width: int) -> dict[int, str]:
        return dict.fromkeys(range(width), "blend")

    def facts(self) -> dict[str, Any]:
        return {"blend": self.weights()}

    def weights(self) -> dict[str, float]:
        """The weights for a complete row, under readable names, largest first."""
        found = {f"{voter.name}, on {voter.view}": voter.weight for voter in self.voters}
        if self.trees is not None:
            found = dict(zip([*found, "boosted trees"], self.trees.weights.tolist(), strict=True))
        return {name: found[name] for name in sorted(found, key=lambda n: -found[n]) if found[name]}


# A normal prior on each weight and offset keeps small tables from overfitting them.
_WEIGHT_MEAN, _WEIGHT_PRECISION, _OFFSET_PRECISION = 0.02, 16.0, 2.0


def calibrate(
    opinions: Floats, observed: Floats, labels: Ints, weights: Floats, log_priors: Floats
) -> tuple[Floats, Floats]:
    """Minimise the log-loss over voters' weights, none negative, and classes' offsets.

    `opinions` is (voters, classes, n), and `observed` is each row's share of observed cells. The
    problem is convex, so the answer does not depend on the start.
    """
    from scipy.optimize import minimize

    m, n_classes, n = opinions.shape
    flat, truth = opinions.reshape(m, n_classes * n), (labels, np.arange(n))
    centre = np.concatenate([np.full(m, _WEIGHT_MEAN), np.zeros(n_classes)])
    precision = np.repeat([_WEIGHT_PRECISION, _OFFSET_PRECISION], [m, n_classes])

    def cost(point: Floats) -> tuple[float, Floats]:
        scores = (point[:m] @ flat).reshape(n_classes, n) + log_priors[:, None]
        scores += point[m:, None] * observed
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        residual = odds * (weights / total)
        residual[truth] -= weights
        gradient = np.concatenate([flat @ residual.ravel(), residual @ observed])
        pull = precision * (point - centre)
        loss = weights @ (np.log(total) - scores[truth]) + pull @ (point - centre) / 2
        return float(loss), gradient + pull

    start = np.concatenate([np.full(m, 1 / m), np.zeros(n_classes)])
    bounds = [(0.0, None)] * m + [(None, None)] * n_classes
    options = {"maxiter": 100, "ftol": 1e-7}
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return best[:m], best[m:]


class HeldOutOpinions(NamedTuple):
    """The arguments of `calibrate` for some rows, with the numbers of those `rows`."""

    opinions: Floats
    observed: Floats
    labels: Ints
    weights: Floats
    log_priors: Floats
    rows: Ints

    def part(self, chosen: Bools) -> "HeldOutOpinions":
        by_row = self.observed[chosen], self.labels[chosen], self.weights[chosen]
        return HeldOutOpinions(
            self.opinions[:, :, chosen], *by_row, self.log_priors, self.rows[chosen]
        )

    def calibrated(self) -> tuple[Floats, Floats]:
        return calibrate(*self[:5])

    def loss(self, weights: Floats, offsets: Floats) -> float:
        """The mean log-loss of that blend."""
        scores = np.tensordot(weights, self.opinions, 1) + self.log_priors[:, None]
        scores += offsets[:, None] * self.observed
        losses = np.logaddexp.reduce(scores) - scores[self.labels, np.arange(len(self.labels))]
        return float(np.average(losses, weights=self.weights))


# With fewer rows, held-out ones could not tell a gain from luck.
_LEAST_ROWS = 800
# Up to so many rows of two classes get two copies with hidden cells, and any others get one.
_TWICE_COPIED = 40_000
# A quick trial is judged on about so many rows.
_TRIAL_ROWS = 2400
# The log likelihood that the trees must add to the held-out rows, so as not to be luck; and what
# the trial must add to each row and halving of the classes, for the trees to be worth their time.
_LEAST_GAIN, _LEAST_PROMISE = 3.0, 0.002

_TRIAL = TreeSettings(
    learning_rate=0.3,
    num_leaves=16,
    num_iterations=40,
    feature_fraction_bynode=0.5,
    grouped=False,
    max_bin=63,
)
_FULL = TreeSettings(
    learning_rate=0.12,
    num_leaves=31,
    num_iterations=500,
    folds=FOLDS,
    min_data_in_leaf=40,
    feature_fraction_bynode=0.5,
    grouped=False,
)


def most_rows(width: int, n_classes: int) -> int:
    """How many rows the trees learn from. Each costs an example at every halving of the classes."""
    rows = min(BUDGETS.voting_trees_rows, BUDGETS.voting_trees_cells / width) / max(
        np.log2(n_classes) / 2, 1
    )
    return max(int(rows), _TRIAL_ROWS)


def evenly_missing(cells: Floats, labels: Ints, rng: np.random.Generator) -> Floats:
    """With more cells emptied, until all classes leave each column empty equally often.

    Trees would otherwise take emptiness as evidence, which only a column's flag may be.
    """
    missing, sizes = np.isnan(cells), np.bincount(labels)[:, None]
    counts = np.column_stack([np.bincount(labels, column) for column in missing.T])
    # Ten rows at the table's own rate keep a class of a few rows from emptying a whole column.
    rates = (counts + 10 * missing.mean(axis=0)) / (sizes + 10)
    more = (rates.max(axis=0) - rates) / np.maximum(1 - rates, 1e-12)
    return np.where(rng.random(cells.shape) < more[labels], np.nan, cells)


class _Tried(NamedTuple):
    voter: TreeVoter
    gain: float
    n_rows: int


@dataclass(frozen=True, eq=False)
class TreeTrial:
    """Sets trees against the generative voters, by their opinions of `held_out` rows."""

    held_out: HeldOutOpinions
    widths: Ints
    seed: int
    n_threads: int | None

    def tried(self, rows: Block, settings: TreeSettings, copies: int) -> _Tried:
        assert rows.labels is not None
        seen = evenly_missing(rows.cells, rows.labels, np.random.default_rng([self.seed, copies]))
        learnt = fit_conditional(
            np.column_stack([seen, rows.labels]),
            np.append(self.widths, len(self.held_out.log_priors)),
            len(self.widths),
            weights=rows.weights,
            recipe=ConditionalRecipe(copies=copies, linear=False, trees=settings),
            seed=self.seed,
            n_threads=self.n_threads,
        )
        numbers = np.asarray(rows.rows)[learnt.held]
        held_out, order = (
            self.held_out.part(np.isin(self.held_out.rows, numbers)),
            np.argsort(numbers),
        )
        of_trees = tree_opinion(learnt.forecast())[
            :, order[numbers[order].searchsorted(held_out.rows)]
        ]
        beside = held_out._replace(opinions=np.concatenate([held_out.opinions, of_trees[None]]))
        weights, offsets = beside.calibrated()
        gain = held_out.loss(*held_out.calibrated()) - beside.loss(weights, offsets)
        usual = max(float(held_out.observed.mean()), 0.01)
        return _Tried(TreeVoter(learnt.conditional, weights, offsets, usual), gain, len(of_trees.T))

    def voter(self, rows: Block, forced: bool) -> TreeVoter | None:
        """The trees of labelled `rows`. Unless `forced`, only if they help."""
        n, halvings = len(rows.cells), np.log2(len(self.held_out.log_priors))
        same = np.isin(rows.rows, self.held_out.rows)
        if not same.any() or (n < _LEAST_ROWS and not forced):
            return None
        if not forced:
            # The trial has the rows that the generative voters had, so it is a fair one.
            folds = min(max(round(_TRIAL_ROWS * FOLDS / same.sum()), 1), FOLDS)
            _, gain, held = self.tried(
                part_of(rows, same), dataclasses.replace(_TRIAL, folds=folds), 0
            )
            if gain < max(_LEAST_GAIN / held, _LEAST_PROMISE * halvings):
                return None
        # More classes make more examples, and longer steps keep the time in bounds.
        rate, least = (
            _FULL.learning_rate * min(np.sqrt(halvings), 2),
            int(np.clip(n / 50, 10, _FULL.min_data_in_leaf)),
        )
        settings = dataclasses.replace(_FULL, learning_rate=rate, min_data_in_leaf=least)
        voter, gain, held = self.tried(rows, settings, 1 + (halvings == 1 and n <= _TWICE_COPIED))
        return voter if forced or gain * held > _LEAST_GAIN else None
