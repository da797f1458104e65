"""Stacking: a logarithmic opinion pool of generative classifiers and boosted trees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional.base import Conditional, require_target
from genlearn.conditional.bins import LevelBins
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_shape
from genlearn.core.records import record
from genlearn.mixture.joint import Joint
from genlearn.mixture.prefixes import Prefixes
from genlearn.mixture.transforms import View
from genlearn.model.abilities import ClassScorer, learnt_from
from genlearn.model.automatic.monotone import blinded
from genlearn.table.derived import DerivedInputs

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


def tree_opinion(forecast: Forecast, floor: float = 0.0) -> Floats:
    """The log-odds against the likeliest class, less those of the classes' shares in training."""
    assert isinstance(forecast.bins, LevelBins)
    scores = np.log(np.maximum(forecast.probabilities / forecast.bins.shares + floor, 1e-300)).T
    return np.asarray((scores - scores.max(axis=0))[forecast.bins.places])


@record("tree_voter", usual=">0 <=1", n_rows=">=0")
@dataclass(frozen=True, eq=False)
class TreeVoter:
    """p(class | row), with the `weights` and `offsets` of a blend in which it votes last.

    That blend counts in full for a row with at least the `usual` share of observed cells. With
    fewer it gives way to the generative voters alone, which integrate missing cells out exactly.
    The trees learnt from `n_rows`, which is 0 if it is not known.
    """

    conditional: Conditional
    weights: Floats
    offsets: Floats
    usual: float
    n_rows: int = 0


def sparse_count(width: int) -> int:
    """With fewer observed cells than this, a row of that width is too unlike those of training."""
    return min(5, -(-width * 3 // 5))


def faded(scores: Floats, counts: Floats, sparse: int, exact: Callable[[Bools], Floats]) -> Floats:
    """`scores`, giving way to a density's `exact` ones as the `counts` of observed cells fall to 1.

    Weights that suit whole rows, whose cells repeat one another, make too little of a lone cell.
    """
    if sparse > 1 and (rows := (counts < sparse - 0.5) & (counts > 0)).any():
        share, odds = (sparse - counts[rows]) / (sparse - 1), exact(rows)
        with np.errstate(invalid="ignore"):
            odds = np.fmax(odds - odds.max(axis=0), -50)
        scores[:, rows] += share * (odds - scores[:, rows])
    return scores


class Weighing(NamedTuple):
    """How opinions of a level are pooled: times their `weights`, plus `offsets`, and the `trees`.

    The offsets mend a lean that the voters share. They fade as cells are emptied, so that a row
    with no observed cell gets the priors.
    """

    weights: Floats
    offsets: Floats
    trees: TreeVoter | None

    def check(self, n_voters: int, n_levels: int) -> None:
        require_shape("a pool's weights", self.weights, n_voters)
        require_shape("a pool's offsets", self.offsets, n_levels)
        if self.trees is not None:
            require_shape("the weights beside the trees", self.trees.weights, n_voters + 1)
            require_shape("the offsets beside the trees", self.trees.offsets, n_levels)

    def scores(
        self,
        observed: Floats,
        of_voter: Callable[[int], Floats],
        of_trees: Callable[[Conditional], Floats],
    ) -> Floats:
        """(levels, n), for rows with these shares of `observed` cells."""
        trees, weights, scores = self.trees, self.weights[:, None], self.offsets[:, None]
        if trees is None:
            scores = scores * observed
        else:
            trust = np.minimum(observed / trees.usual, 1)
            weights = weights * (1 - trust) + trees.weights[:-1, None] * trust
            scores = (scores * (1 - trust) + trees.offsets[:, None] * trust) * observed
            scores += trees.weights[-1] * trust * of_trees(trees.conditional)
        for at, weight in enumerate(weights):
            if weight.any():
                scores += weight * of_voter(at)
        return np.asarray(scores)


@record("blend", sparse=">=0", extent="2 d inf")
@dataclass(frozen=True, eq=False)
class Blend(ClassScorer):
    """The pool of a target's classes, whose voters were fitted for it alone.

    A row with fewer than `sparse` observed cells falls back on the model's density. Voters also see
    the `derived` inputs, and see no cell beyond its `extent`, so that odds don't drift for ever.
    Only the trees see the values of cells that have a sign in `monotone`.
    """

    views: dict[str, View]
    voters: tuple[Voter, ...]
    offsets: Floats
    trees: TreeVoter | None = None
    sparse: int = 0
    derived: DerivedInputs = DerivedInputs()
    extent: Floats | None = None
    monotone: tuple[int, ...] = ()

    def within(self, cells: Floats) -> Floats:
        return cells if self.extent is None else np.clip(cells, self.extent[0], self.extent[1])

    @property
    def weighing(self) -> Weighing:
        return Weighing(np.array([voter.weight for voter in self.voters]), self.offsets, self.trees)

    def check(self, widths: Ints, n_classes: int) -> None:
        self.weighing.check(len(self.voters), n_classes)
        if self.extent is not None:
            require_shape("a blend's extent", self.extent, 2, len(widths))
        if len(self.monotone) > len(widths):
            raise ValueError("A blend has more signs than cells.")
        widths = self.derived.widths(widths)
        if self.trees is not None:
            require_target(self.trees.conditional, widths, n_classes)
        for voter in self.voters:
            view = self.views[voter.view]
            if not voter.joints:
                raise ValueError("A voter has no mixture.")
            if view.warp is not None:
                view.warp.check(view.bins.widths(widths))
            for joint in voter.joints:
                joint.check(view.bins.widths(widths), n_classes)

    def class_scores(self, cells: Floats) -> Floats:
        # A date's parts go on beyond its range, where its trend stops.
        parts, cells = self.derived.parts(cells), self.within(cells)
        cells = np.ascontiguousarray(np.column_stack([cells, *parts])) if parts else cells
        free = blinded(cells, self.monotone)
        seen = {name: view.forward(free) for name, view in self.views.items()}
        return self.weighing.scores(
            observed_share(cells),
            lambda at: opinion(self.voters[at].joints, seen[self.voters[at].view]),
            lambda trees: tree_opinion(trees.forecast(cells)),
        )

    def prefix_scores(self, prefixes: Prefixes) -> Floats:
        parts = self.derived.parts(prefixes.cells)
        prefixes = prefixes.through(self.within).with_parts(parts, self.derived.sources)
        free = prefixes.through(lambda cells: blinded(cells, self.monotone))
        seen = {name: free.through(view.forward) for name, view in self.views.items()}
        voters = self.voters
        return self.weighing.scores(
            prefixes.observed_share(),
            lambda at: _damped(list(map(seen[voters[at].view].class_log_prob, voters[at].joints))),
            lambda trees: prefixes.scored(lambda cells: tree_opinion(trees.forecast(cells))),
        )

    def families(self, width: int) -> dict[int, str]:
        return dict.fromkeys(range(width), "blend")

    def facts(self) -> dict[str, Any]:
        return {"blend": self.weights()} | learnt_from(self.trees.n_rows if self.trees else 0)

    def weights(self) -> dict[str, float]:
        """The weights for a complete row, under readable names, largest first."""
        found = {f"{voter.name}, on {voter.view}": voter.weight for voter in self.voters}
        if self.trees is not None:
            found = dict(zip([*found, "boosted trees"], self.trees.weights.tolist(), strict=True))
        return {name: found[name] for name in sorted(found, key=lambda n: -found[n]) if found[name]}


# A normal prior on each weight and offset keeps small tables from overfitting them.
_WEIGHT_PRECISION, _OFFSET_PRECISION = 16.0, 2.0


class HeldOutOpinions(NamedTuple):
    """`opinions` (voters, classes, n) of `rows` that the voters never saw.

    `observed` is each row's share of observed cells, and `expected` a voter's weight a priori.
    """

    opinions: Floats
    observed: Floats
    labels: Ints
    weights: Floats
    log_priors: Floats
    rows: Ints
    expected: float = 0.02

    def part(self, chosen: Bools) -> "HeldOutOpinions":
        by_row = self.observed[chosen], self.labels[chosen], self.weights[chosen]
        rest = self.log_priors, self.rows[chosen], self.expected
        return HeldOutOpinions(self.opinions[:, :, chosen], *by_row, *rest)

    def calibrated(self) -> tuple[Floats, Floats]:
        """The voters' weights, none negative, and the classes' offsets, of least log-loss.

        The problem is convex, so the answer does not depend on the start.
        """
        from scipy.optimize import minimize

        (m, n_classes, n), weights = self.opinions.shape, self.weights
        flat, truth = self.opinions.reshape(m, n_classes * n), (self.labels, np.arange(n))
        centre = np.concatenate([np.full(m, self.expected), np.zeros(n_classes)])
        precision = np.repeat([_WEIGHT_PRECISION, _OFFSET_PRECISION], [m, n_classes])

        def cost(point: Floats) -> tuple[float, Floats]:
            scores = (point[:m] @ flat).reshape(n_classes, n) + self.log_priors[:, None]
            scores += point[m:, None] * self.observed
            scores -= scores.max(axis=0)
            odds = np.exp(scores)
            total = odds.sum(axis=0)
            residual = odds * (weights / total)
            residual[truth] -= weights
            gradient = np.concatenate([flat @ residual.ravel(), residual @ self.observed])
            pull = precision * (point - centre)
            loss = weights @ (np.log(total) - scores[truth]) + pull @ (point - centre) / 2
            return float(loss), gradient + pull

        start = np.concatenate([np.full(m, 1 / max(m, 1)), np.zeros(n_classes)])
        bounds = [(0.0, None)] * m + [(None, None)] * n_classes
        options = {"maxiter": 100, "ftol": 1e-7}
        best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        return best[:m], best[m:]

    def beside(self, numbers: Ints, of_trees: Floats) -> "HeldOutOpinions":
        """Of the rows with these `numbers`, with the trees' opinion of them last."""
        both, order = self.part(np.isin(self.rows, numbers)), np.argsort(numbers)
        of_trees = of_trees[:, order[numbers[order].searchsorted(both.rows)]]
        return both._replace(opinions=np.concatenate([both.opinions, of_trees[None]]))

    def loss(self, weights: Floats, offsets: Floats) -> float:
        """The mean log-loss of that blend."""
        scores = np.tensordot(weights, self.opinions, 1) + self.log_priors[:, None]
        scores += offsets[:, None] * self.observed
        losses = np.logaddexp.reduce(scores) - scores[self.labels, np.arange(len(self.labels))]
        return float(ratio(losses @ self.weights, self.weights.sum()))
