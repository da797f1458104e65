"""The location-scale model that trees correct: an additive ridge regression with logistic noise."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional import logistic
from genlearn.conditional.bins import NumberBins, OrderedBins
from genlearn.conditional.boosting import FOLDS
from genlearn.conditional.encoding import MANY_LEVELS, random_effects
from genlearn.conditional.forest import Forest
from genlearn.core.arrays import (
    Floats,
    Ints,
    jittered_sample,
    ratio,
    require_indices,
    require_shape,
)
from genlearn.core.records import record


def features_of(x: Floats, encoded: Floats | None = None) -> Floats:
    """What trees see of a row: its cells, any encoding of them, and how many are empty."""
    return np.column_stack([x, x[:, :0] if encoded is None else encoded, np.isnan(x).sum(axis=1)])


@record("effect")
@dataclass(frozen=True, eq=False)
class Effect:
    """What one input adds: `values` joined by lines between `knots`, or without knots, by level."""

    knots: Floats
    values: Floats
    empty: float

    def __call__(self, x: Floats) -> Floats:
        if len(self.knots):
            return np.where(np.isnan(x), self.empty, np.interp(x, self.knots, self.values))
        return np.append(self.values, self.empty)[np.nan_to_num(x, nan=-1).astype(np.int64)]


@record("additive", inputs="d", effects="d")
@dataclass(frozen=True, eq=False)
class Additive:
    """A constant, and an effect for each of some `inputs`.

    Each of `pairs` adds its positive part, which it has where both of its effects apply.
    """

    constant: float
    inputs: Ints
    effects: tuple[Effect, ...]
    pairs: tuple["Additive", ...] = ()

    def check(self, widths: Ints) -> None:
        for pair in self.pairs:
            pair.check(widths)
        require_indices("the inputs of effects", self.inputs, len(widths))
        for j, effect in zip(self.inputs, self.effects, strict=True):
            require_shape("an effect's knots", effect.knots, len(effect.values) * (not widths[j]))
            require_shape("an effect's values", effect.values, widths[j] or len(effect.knots) or 1)

    def __call__(self, x: Floats) -> Floats:
        terms = (effect(x[:, j]) for j, effect in zip(self.inputs, self.effects, strict=True))
        joint = sum((np.maximum(pair(x), 0) for pair in self.pairs), np.full(len(x), self.constant))
        return sum(terms, joint)


@record("smooth_start", gain=">=0", width=">0")
@dataclass(frozen=True, eq=False)
class SmoothStart:
    """A row's centre is `gain` times the sum of `additive` and `mean`.

    Its spread is `width` times the exponential of `log_spread` plus `spread`, which also see that
    sum. `doubt` is 0 within the inputs' training ranges, and beyond them adds in quadrature.
    """

    additive: Additive
    mean: Forest | None
    spread: Forest | None
    gain: float
    width: float
    log_spread: Additive | None = None
    doubt: Additive | None = None

    def check(self, widths: Ints) -> None:
        for additive, more in ((self.additive, 0), (self.doubt, 0), (self.log_spread, 2)):
            if additive is not None:
                additive.check(np.pad(widths, (0, more)))
        for forest, more in ((self.mean, 1), (self.spread, 2)):
            if forest is not None:
                forest.check(len(widths) + more)

    def __call__(self, features: Floats) -> tuple[Floats, Floats]:
        """Each row's centre and spread, from the features of `features_of`."""
        centre, spread = self.additive(features), np.full(len(features), self.width)
        if self.mean is not None:
            centre += self.mean(features)
        if terms := [term for term in (self.log_spread, self.spread) if term is not None]:
            with_centre = np.column_stack([features, centre])
            spread *= np.exp(sum(term(with_centre) for term in terms))
        if self.doubt is not None:
            spread = np.hypot(spread, self.doubt(features))
        return self.gain * centre, spread


_KNOTS = (0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1)
# Numbers get bends up to so many of them, and the solve has at most so many terms.
_MOST_BENT, _MOST_TERMS = 32, 600
# A category of many levels is fitted to the residuals, which needs no solve.
_MOST_PROFILED = 200
_LINE, _RANK, _BEND, _LEVEL = range(4)
# The penalties on those kinds of term, of which cross-validation picks one line.
_PENALTIES = np.array(
    [
        [1e-6, 1e9, 1e9, 1e-3],
        [1e-3, 1e-3, 0.3, 0.3],
        [0.3, 0.3, 5, 2],
        [5, 5, 60, 10],
        [100, 100, 1e3, 100],
        [1e9, 1e9, 1e9, 1e9],
    ]
)


class _Terms(NamedTuple):
    """One input's terms: their `kinds`, and their `values` at each knot or level and if empty."""

    input: int
    knots: Floats
    values: Floats
    kinds: Ints

    def of(self, x: Floats) -> Floats:
        if not len(self.knots):
            return self.values[np.nan_to_num(x, nan=-1).astype(np.int64)]
        place = np.interp(x, self.knots, np.arange(len(self.knots)))
        place = np.nan_to_num(place, nan=len(self.knots))
        below = place.astype(np.int64)
        rises = np.diff(self.values, axis=0, append=0)
        return np.asarray(self.values[below] + (place - below)[:, None] * rises[below])


def _number_terms(j: int, x: Floats, bent: bool) -> _Terms | None:
    seen = x[~np.isnan(x)]
    if not len(seen) or seen.min() == seen.max():
        return None
    inner = np.unique(np.quantile(seen, _KNOTS, method="nearest"))
    span = inner[-1] - inner[0]
    # The straight line goes on for as far again as the values reach; bends end with them.
    knots = np.concatenate([[inner[0] - span], inner, [inner[-1] + span]])
    ramps = np.tri(len(knots), len(inner) - 1, -2)
    lines = [(knots - inner[0]) / span] + [ramps.sum(axis=1)] * (len(inner) > 2)
    values = np.column_stack([*lines, ramps] if bent and len(inner) > 2 else lines)
    kinds = np.minimum(np.arange(values.shape[1]), _BEND)
    design = _Terms(j, knots, np.vstack([values, values[:1]]), kinds).of(
        seen[jittered_sample(len(seen), 4000)]
    )
    scales = np.where(kinds < _BEND, np.maximum(design.std(axis=0), 0.01), 1.0)
    values = np.vstack([(values - design.mean(axis=0)) / scales, np.zeros(len(kinds))])
    if len(seen) < len(x):
        values = np.column_stack([values, np.arange(len(values)) == len(knots)])
        kinds = np.append(kinds, _LEVEL)
    return _Terms(j, knots, values, kinds)


def _level_terms(j: int, x: Floats, width: int) -> _Terms:
    counts = np.bincount(np.nan_to_num(x, nan=width).astype(np.int64), minlength=width + 1)
    values = (np.eye(width + 1) - counts / len(x))[:, counts > 0]
    values[counts == 0] = 0
    return _Terms(j, np.empty(0), values, np.full(values.shape[1], _LEVEL))


class RidgeFit(NamedTuple):
    """The fits that each left a fold out, their `mean`, and their `values` (n, folds).

    `held_out` is each row's value under the fit that left it out.
    """

    mean: Additive
    by_fold: list[Additive]
    values: Floats
    held_out: Floats


def _signed_solve(gram: Floats, sums: Floats, signs: Floats) -> Floats:
    """Least squares from its normal equations, with coefficients of these `signs` unless 0."""
    from scipy.optimize import nnls

    bound, free = np.flatnonzero(signs), np.flatnonzero(signs == 0)
    across = gram[np.ix_(free, bound)] * signs[bound]
    solved = np.linalg.solve(gram[np.ix_(free, free)], np.column_stack([across, sums[free]]))
    # With the free coefficients solved for, a small non-negative problem is left.
    inner = gram[np.ix_(bound, bound)] * np.outer(signs[bound], signs[bound])
    root = np.linalg.cholesky(inner - across.T @ solved[:, :-1])
    goal = np.linalg.solve(root, sums[bound] * signs[bound] - across.T @ solved[:, -1])
    sizes, out = nnls(root.T, goal, maxiter=100 * len(bound))[0], np.empty(len(sums))
    out[bound], out[free] = sizes * signs[bound], solved[:, -1] - solved[:, :-1] @ sizes
    return out


class Ridge:
    """The design of some rows, on which any number of targets can be fitted fold by fold."""

    def __init__(
        self, x: Floats, widths: Ints, weights: Floats, folds: Ints, guide: Floats, signs: Ints
    ) -> None:
        """Of too many inputs, those are kept that go most with `guide`.

        An input's effect has its sign in `signs`, unless that is 0.
        """
        self.widths, self.weights, self.folds = widths, weights, folds
        bent = int(np.count_nonzero(widths == 0)) <= _MOST_BENT
        found = (
            _level_terms(j, x[:, j], width) if width else _number_terms(j, x[:, j], bent)
            for j, width in enumerate(widths.tolist())
            if width <= MANY_LEVELS
        )
        self.terms = [term for term in found if term is not None]
        if sum(len(term.kinds) for term in self.terms) > _MOST_TERMS:
            centred = weights * (guide - np.average(guide, weights=weights))
            self.terms.sort(key=lambda effect: -abs(centred @ effect.of(x[:, effect.input])).max())
            sizes = np.cumsum([len(term.kinds) for term in self.terms])
            self.terms = self.terms[: np.searchsorted(sizes, _MOST_TERMS, side="right")]
        # Every term of a number but that of its being empty rises with it.
        by_term = (signs[term.input] * (term.kinds != _LEVEL) for term in self.terms)
        self.signs = np.concatenate([[0.0], *by_term])
        self.design = np.hstack([np.ones((len(x), 1)), *(t.of(x[:, t.input]) for t in self.terms)])
        self.wide = {
            j: np.nan_to_num(x[:, j], nan=widths[j]).astype(np.int64)
            for j in np.flatnonzero(widths > MANY_LEVELS).tolist()
        }
        parts = (
            self.design[folds == k] * np.sqrt(weights[folds == k, None]) for k in range(-1, FOLDS)
        )
        grams = np.array([part.T @ part for part in parts])
        self.grams, self.held_grams = grams.sum(axis=0) - grams[1:], grams[1:]
        self._factors: dict[int, list[Any]] = {}
        self.kept = weights[:, None] * (folds[:, None] != np.arange(FOLDS))

    def profile(self, n: int) -> Floats:
        """What describes the first `n` rows: the terms, and the common levels of wide inputs."""
        parts = [self.design[:n, 1:]]
        for codes in self.wide.values():
            common = np.argsort(-np.bincount(codes), kind="stable")
            parts.append(codes[:n, None] == common[: _MOST_PROFILED // len(self.wide)])
        return np.hstack(parts)

    def _solve(self, line: int, sums: Floats) -> Floats:
        """The slopes (terms, folds) under that line of penalties."""
        from scipy.linalg.lapack import dgetrf, dgetrs

        if line not in self._factors:
            penalties = (_PENALTIES[line][term.kinds] for term in self.terms)
            grams = self.grams + np.diag(np.concatenate([[1e-9], *penalties]))
            self._factors[line] = [g if self.signs.any() else dgetrf(g.T)[:2] for g in grams]
        folds = zip(self._factors[line], sums.T, strict=True)
        if self.signs.any():
            return np.column_stack([_signed_solve(*fold, self.signs) for fold in folds])
        return np.column_stack([dgetrs(*factors, right)[0] for factors, right in folds])

    def fit(self, target: Floats) -> RidgeFit:
        sums = self.design.T @ (self.kept * target[:, None])
        held_out = np.arange(len(target)), self.folds
        tried = [self._solve(line, sums) for line in range(len(_PENALTIES))]
        # Each fold's sum of squares, but for a constant, follows from its own normal equations.
        held_sums = (self.design.T @ (self.weights * target))[:, None] - sums
        losses = [
            (each * ((self.held_grams @ each.T[..., None])[..., 0].T - 2 * held_sums)).sum()
            for each in tried
        ]
        best = int(np.argmin(losses))
        slopes, from_levels = tried[best], np.zeros_like(self.kept)
        effects = {j: np.zeros((self.widths[j] + 1, FOLDS)) for j in self.wide}
        for _ in range(2 if self.wide else 0):
            left = target[:, None] - self.design @ slopes
            for j, codes in self.wide.items():
                from_levels -= effects[j][codes]
                for k, rest in enumerate((left - from_levels).T):
                    found = random_effects(codes, rest, self.kept[:, k], self.widths[j] + 1)
                    effects[j][:, k] = found.effects
                from_levels += effects[j][codes]
            sums = self.design.T @ (self.kept * (target[:, None] - from_levels))
            slopes = self._solve(best, sums)
        mixes = [np.full(FOLDS, 1 / FOLDS), *np.eye(FOLDS)]
        mean, *each = (self._additive(slopes, effects, mix) for mix in mixes)
        values = self.design @ slopes + from_levels
        return RidgeFit(mean, each, values, values[held_out])

    def _additive(self, slopes: Floats, effects: dict[int, Floats], mix: Floats) -> Additive:
        ends = np.cumsum([1] + [len(term.kinds) for term in self.terms])
        constant, *parts = np.split(slopes @ mix, ends[:-1])
        found = {
            t.input: (t.knots, t.values @ part) for t, part in zip(self.terms, parts, strict=True)
        }
        found |= {j: (np.empty(0), effect @ mix) for j, effect in effects.items()}
        rounded = {j: (knots, np.round(values, 7)) for j, (knots, values) in found.items()}
        kept = {j: Effect(k, v[:-1], float(v[-1])) for j, (k, v) in rounded.items() if v.any()}
        return Additive(
            float(constant[0]), np.array(list(kept), dtype=np.int64), tuple(kept.values())
        )


# A logistic's mean absolute deviation, in units of its spread.
DEVIATION = 2 * np.log(2)
# Two or three numbers are fitted on about so many rows.
_ENOUGH = 4000
# With fewer cuts, a row's score is that of its bin.
_FEWEST_CUTS = 3
# An axis's own cuts count as much as the shares of so many rows.
_PRIOR_ROWS = 50


class Axis(NamedTuple):
    """Cuts between a column's bins, and the score of each row.

    `unit` is by how much values rise with each score, if that is the same everywhere, and else 0.
    """

    cuts: Floats
    scores: Floats
    unit: float = 0.0


class Calibration(NamedTuple):
    """The mean log loss of the bins, with centres times `gain`, and spreads times `width`."""

    loss: float
    shift: float
    gain: float
    width: float


def axes(bins: OrderedBins, values: Floats, weights: Floats) -> list[Axis]:
    """Normal scores; and for a number its own values, on which sums stay sums, and their logs."""
    from scipy.special import ndtri

    found, through = bins.locate(values), np.cumsum(bins.shares)
    cuts = ndtri(through[:-1])
    density = np.pad(np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi), 1)
    scores = (-np.diff(density) / bins.shares)[found]
    if not isinstance(bins, NumberBins) or len(cuts) < _FEWEST_CUTS:
        return [Axis(cuts, scores)]
    codes = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(codes, weights) / weights.sum()
    ranked = ndtri(np.clip(np.cumsum(mass) - mass / 2, 1e-9, 1 - 1e-9))[codes]
    out = [Axis(cuts, np.where(bins.points[found], scores, ranked))]
    edges = bins.high[:-1] / 2 + bins.low[1:] / 2
    for form in (np.asarray, np.log) if values.min() > 0 else (np.asarray,):
        transformed = form(values) / abs(form(values)).max()
        mean = np.average(transformed, weights=weights)
        deviation = np.sqrt(np.average((transformed - mean) ** 2, weights=weights))
        cuts = (form(edges) / abs(form(values)).max() - mean) / max(deviation, 1e-300)
        if (np.diff(cuts) > 1e-9).all():
            unit = deviation * abs(values).max() if form is np.asarray else 0.0
            out.append(Axis(cuts, (transformed - mean) / deviation, float(unit)))
    return out


def calibrate(
    bins: OrderedBins,
    values: Floats,
    weights: Floats,
    centre: Floats,
    spread: Floats,
    scores: Floats | None = None,
) -> Calibration:
    """Maximise the likelihood of the rows' bins, which is concave in the form used here.

    Bins that are wider than the noise say little of it. With `scores`, each row's is narrowed.
    """
    from scipy.optimize import minimize

    found, stride = bins.locate(values), 1 + len(values) // _ENOUGH
    # Evenly spaced in this order, a sample has nearly the whole's centres in every bin.
    some = np.argsort(found + logistic.cdf(centre), kind="stable")[stride // 2 :: stride]
    found, centre, spread = found[some], centre[some], spread[some]
    weights = weights[some] / weights[some].sum()
    typical = float(np.median(spread))
    ends = np.array([bins.bounds[found], bins.bounds[found + 1]])
    if scores is not None and len(bins.cuts) >= _FEWEST_CUTS:
        inside = np.clip(scores[some], *ends)
        narrowed = np.clip(ends, inside - spread / 4, inside + spread / 4)
        ends = np.where(bins.points[found], ends, narrowed)
    # Apart from the residual, the centre and 1 have units in which a tight fit is well scaled.
    residual = (np.clip(ends, -1e6, 1e6) - centre) / spread
    terms = np.array([centre, np.ones(len(centre))]) * typical / spread

    def cost(point: Floats) -> tuple[float, Floats]:
        low, high = point[0] * residual + point[1:] @ terms
        squeeze = 1 / np.expm1(np.minimum(high - low, 700))
        down, up = logistic.cdf(low) + squeeze, logistic.cdf(-high) + squeeze
        slope = (down * residual[0] - up * residual[1]) @ weights
        gradient = np.append(slope, terms @ ((down - up) * weights))
        # A weak pull keeps the spread from vanishing where the bins are told apart without error.
        pull = 0.5 / len(found)
        gradient[0] += pull * (1 - 1 / point[0])
        return -weights @ logistic.log_mass(low, high) + pull * (
            point[0] - np.log(point[0])
        ), gradient

    bounds = [(0.02, 50), (None, None), (None, None)]
    best = minimize(cost, [1.0, 0, 0], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    sharpness, tilt, shift = (float(parameter) for parameter in best.x)
    gain = max(1 - tilt * typical / sharpness, 0.0)
    return Calibration(float(best.fun), shift * typical / sharpness, gain, 1 / sharpness)


def matched(
    bins: OrderedBins, weights: Floats, centre: Floats, spread: Floats, n: int
) -> OrderedBins:
    """Move the cuts toward those at which the rows' densities together give each bin its share.

    The shares of few rows are noisy, so a number's cuts go the whole way only as `n` grows.
    """
    wanted, cuts = np.cumsum(bins.shares)[:-1], bins.cuts
    weights, extent = weights / weights.sum(), 25 * spread.max()
    outer = [min(centre.min(), cuts[0]) - extent, max(centre.max(), cuts[-1]) + extent]
    for _ in range(2):
        grid = np.concatenate([outer[:1], cuts[:: 1 + len(cuts) // 128], outer[1:]])
        below = np.array([weights @ logistic.cdf((cut - centre) / spread) for cut in grid])
        below = np.clip(below, 1e-15, 1 - 1e-15)
        cuts = np.interp(np.log(wanted / (1 - wanted)), np.log(below / (1 - below)), grid)
    cuts = cuts + 1e-10 * np.arange(len(cuts))
    kept = 0.0 if bins.points.all() else _PRIOR_ROWS / (_PRIOR_ROWS + n)
    return dataclasses.replace(bins, cuts=kept * bins.cuts + (1 - kept) * cuts)


def with_tails(
    bins: OrderedBins, values: Floats, weights: Floats, centre: Floats, spread: Floats, unit: float
) -> OrderedBins:
    """Give each open tail the slope at which its rows lie as far out as they are expected to.

    A tail has few rows, so it keeps the axis's `unit` unless they need more, beyond chance.
    """
    if not isinstance(bins, NumberBins) or not len(bins.cuts):
        return bins
    found, tails = bins.locate(values), np.ones(2)
    for end, b, side, edge in ((0, 0, -1, bins.high[0]), (-1, len(bins.cuts), 1, bins.low[-1])):
        in_bin = found == b
        if not bins.points[b]:
            t = np.maximum(side * (centre[in_bin] - bins.cuts[end]) / spread[in_bin], -30)
            expected = spread[in_bin] * -logistic.log_cdf(-t) / logistic.cdf(t)
            # Toward a limit the values level off, which is undone here.
            beyond, room = abs(values[in_bin] - edge), bins.high[b] - bins.low[b]
            if room < np.inf:
                beyond = -room * np.log1p(-np.minimum(beyond / room, 0.999))
            slope = ratio(weights[in_bin] @ beyond, weights[in_bin] @ expected)
            tails[end] = max(float(slope), 1e-9 * np.ptp(values))
            if unit and np.log(tails[end] / unit) * np.sqrt(in_bin.sum()) < 2:
                tails[end] = unit
    return dataclasses.replace(bins, tails=tails)
