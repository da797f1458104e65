"""Several generative models, tempered and multiplied into one posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_finite, require_shape
from genlearn.models.abilities import ClassScorer
from genlearn.models.bins import Bins
from genlearn.models.joint import Joint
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
    if len(joints) == 1:
        scores = joints[0].class_log_prob(cells, relative=True)
    else:
        each = np.array([joint.class_log_prob(cells) for joint in joints])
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


@dataclass(frozen=True, eq=False)
class Blend(ClassScorer):
    """Class scores are the voters' opinions times their weights, plus `offsets`.

    The offsets mend a lean that the voters share. They fade as cells are emptied, so that a row
    with no observed cell gets the priors.
    """

    views: dict[str, View]
    voters: tuple[Voter, ...]
    offsets: Floats

    def check(self, widths: Ints, n_classes: int) -> None:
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
        scores = self.offsets[:, None] * observed_share(cells)
        for voter in self.voters:
            scores += voter.weight * opinion(voter.joints, seen[voter.view])
        return scores

    def families(self, width: int) -> dict[int, str]:
        return dict.fromkeys(range(width), "blend")

    def facts(self) -> dict[str, Any]:
        return {"blend": self.weights()}

    def weights(self) -> dict[str, float]:
        """Each voter's weight under a readable name, largest first."""
        voters = sorted(self.voters, key=lambda voter: -voter.weight)
        return {f"{voter.name}, on {voter.view}": voter.weight for voter in voters}
