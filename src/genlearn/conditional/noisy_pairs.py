"""A scan statistic for a small group with far more noise, which two inputs mark only together."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from genlearn.conditional.spread import SpreadSearch
from genlearn.conditional.start import Additive, Effect
from genlearn.core.arrays import Floats, Ints, jittered_sample

_LEAST_GROUP, _MOST_PAIRS = 8, 3
# In more rows, any group that matters is large enough for trees.
_MOST_ROWS = 20_000
# A number is cut so far from either end, and the noisiest few conditions are paired.
_COARSE, _MOST_CONDITIONS, _MOST_LEVELS = np.array([0.1, 0.2, 0.3, 0.5]), 48, 24
# The two inputs of the best pair are then cut more finely.
_FINE = np.linspace(0.025, 0.5, 20)
# The log likelihood that a pair must gain beyond the log of the number of tests.
_MARGIN = 1.0


def _conditions(x: Floats, width: int, shares: Floats) -> Iterator[Effect]:
    """Effects that are 1 for a common level, or on one side of a cut, and else 0."""
    if not len(known := x[~np.isnan(x)]):
        return
    if width:
        for level in np.argsort(-np.bincount(known.astype(np.int64)), kind="stable")[:_MOST_LEVELS]:
            yield Effect(np.empty(0), 1.0 * (np.arange(width) == level), 0.0)
        return
    ascending = np.sort(known)
    places = (np.append(shares, 1 - shares) * (len(known) - 1)).astype(np.int64)
    for above in np.unique(ascending.searchsorted(ascending[places], "right")):
        if above < len(known):
            for values in ([0.0, 1.0], [1.0, 0.0]):
                yield Effect(ascending[above - 1 : above + 1], np.array(values), 0.0)


class _PairScan:
    def __init__(
        self, features: Floats, widths: Ints, weights: Floats, inputs: Ints, shares: Floats
    ) -> None:
        self.rows = jittered_sample(len(weights), _MOST_ROWS)
        self.weights, features = weights[self.rows], features[self.rows]
        self.conditions = [
            (j, effect) for j in inputs for effect in _conditions(features[:, j], widths[j], shares)
        ]
        self.holds = np.array([effect(features[:, j]) > 0.5 for j, effect in self.conditions])
        self.price = np.log(1 + len(self.conditions) ** 2 / 8) + _MARGIN

    def best(self, misses: Floats) -> tuple[Additive, float]:
        """The pair whose `misses` are the least likely, and what it gains."""
        weights, misses = self.weights, misses[self.rows]
        weighted = weights * misses / np.average(misses, weights=weights)
        scores = [(weighted - weights) @ rows / np.sqrt(weights @ rows + 1) for rows in self.holds]
        chosen = np.argsort(np.negative(scores), kind="stable")[:_MOST_CONDITIONS]
        holds, total = 1.0 * self.holds[chosen], weights.sum()
        sizes, sums = ((holds * each) @ holds.T for each in (weights, weighted))
        inputs = np.array([self.conditions[at][0] for at in chosen])
        allowed = (sizes >= _LEAST_GROUP) & (sizes < total / 2) & (sums > sizes) & (sums < total)
        allowed &= inputs[:, None] < inputs
        sizes, sums = np.where(allowed, sizes, 1), np.where(allowed, sums, 1)
        inside, outside = np.log(sums / sizes), np.log((total - sums) / (total - sizes))
        gains = -sizes * inside - (total - sizes) * outside
        pair = np.unravel_index(gains.argmax(), gains.shape)
        step = round(float((inside - outside)[pair]), 7)
        effects = (self.conditions[chosen[at]][1] for at in pair)
        scaled = tuple(dataclasses.replace(x, values=step * x.values) for x in effects)
        return Additive(-step, inputs[list(pair)], scaled), float(gains[pair])


def fit_log_spread(features: Floats, widths: Ints, weights: Floats, misses: Floats) -> Additive:
    """The log of the expected miss: single inputs' effects, and the pairs that improve on those."""
    search = SpreadSearch(features, widths, weights)
    scan = _PairScan(features, widths, weights, np.arange(len(widths)), _COARSE)

    def beside(pairs: tuple[Additive, ...]) -> Floats:
        rest = misses * np.exp(-Additive(0.0, np.empty(0, np.int64), (), pairs)(features))
        return np.asarray(rest / np.average(rest, weights=weights))

    def fitted(pairs: tuple[Additive, ...]) -> tuple[Additive, float, float]:
        """Also its loss if misses are exponential, and their variance over an exponential's."""
        additive = dataclasses.replace(search.fit(beside(pairs)), pairs=pairs)
        logs = additive(features)
        rest = misses * np.exp(-logs)
        level = float(np.average(rest, weights=weights))
        dispersion = max(float(np.average((rest / level) ** 2, weights=weights)) - 1, 0.5)
        if pairs:
            additive = dataclasses.replace(additive, constant=round(float(np.log(level)), 7))
        return additive, float(weights @ (logs + np.log(level))), dispersion

    best, loss, _ = fitted(())
    while len(best.pairs) < _MOST_PAIRS and scan.conditions and weights.sum() > 2 * _LEAST_GROUP:
        pair, gain = scan.best(rest := beside(best.pairs))
        if gain < scan.price / 2:
            break
        pair = _PairScan(features, widths, weights, pair.inputs, _FINE).best(rest)[0]
        other, other_loss, dispersion = fitted((*best.pairs, pair))
        # Each single effect that the pair makes needless had a price too.
        spared = (len(best.inputs) - len(other.inputs)) * np.log(len(widths))
        if (loss - other_loss) / dispersion + spared < scan.price:
            break
        best, loss = other, other_loss
    return best
