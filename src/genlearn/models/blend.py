"""Several generative models, and perhaps boosted trees, tempered and multiplied together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_finite, require_floats, require_shape
from genlearn.models.abilities import ClassScorer
from genlearn.models.bins import Bins
from genlearn.models.joint import Joint
from genlearn.models.prefixes import Prefixes
from genlearn.models.trees.bins import LevelBins
from genlearn.models.trees.conditional import BoostedConditional
from genlearn.models.trees.forecast import Forecast
from genlearn.models.warp import Warp

# Log-odds up to about this size count in full, and larger ones only by their logarithm.
_TRUSTED_ODDS = 3.0


@dataclass(frozen=True, eq=False)
class View:
    """One way to see encoded rows: some numbers binned, and others as normal scores."""

    bins: Bins
    warp: Warp | None = None

    def forward(self, cells: Floats) -> Floats:
        binned = self.bins.forward(cells)
        return binned if self.warp is None else self.warp.forward(binned)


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


@dataclass(frozen=True, eq=False)
class TreeVoter:
    """p(class | row), with the `weights` and `offsets` of a blend in which it votes last.

    That blend counts in full for a row with at least the `usual` share of observed cells. With
    fewer it gives way to the generative voters alone, which integrate empty cells out exactly.
    """

    conditional: BoostedConditional
    weights: Floats
    offsets: Floats
    usual: float

    def check(self, widths: Ints, n_classes: int, n_voters: int) -> None:
        self.conditional.check_target(widths, n_classes)
        require_floats("the weights beside the trees", self.weights, n_voters + 1)
        require_floats("the offsets beside the trees", self.offsets, n_classes)
        if not 0 < self.usual <= 1:
            raise ValueError("The usual share of observed cells is out of range.")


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
        require_finite("the offsets", self.offsets)
        require_finite("the voters' weights", [voter.weight for voter in self.voters], least=0)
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
        weights, scores = np.array([[own.weight] for own in self.voters]), self.offsets[:, None]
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
