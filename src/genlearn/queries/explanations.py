"""Each column's share of the log-odds of the chosen class against the runner-up."""

import math
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.options import seed_of
from genlearn.kernels.compiling import read_only
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.queries.decisions import best_class
from genlearn.queries.rows import Rows
from genlearn.sources.base import block_rows
from genlearn.tables.decoding import Values, free_name, numbers_by_column, table_like, values_of

# Up to this many columns every subset is scored. Beyond it, about as many subsets are sampled.
MOST_EXACT = 10
_LEAST_PAIRS = 8


class Explanation(NamedTuple):
    """`shares` (n, columns) and `prior` add up to the log-odds of `chosen` against `runner_up`.

    Those two are positions among the classes, and the columns are `schema.columns`.
    """

    chosen: Ints
    runner_up: Ints
    prior: Floats
    shares: Floats


class _Game(NamedTuple):
    """`subsets` (s, d) of the columns, from the empty one on, and the steps between them.

    Column `j` joins subset `before[j, i]` to make `after[j, i]`, a step of weight `weights[j, i]`.
    """

    subsets: Bools
    before: Ints
    after: Ints
    weights: Floats


def _every_subset(d: int) -> _Game:
    codes, bits = np.arange(2**d), 1 << np.arange(d)
    subsets = (codes[:, None] & bits) > 0
    before = np.array([codes[~inside] for inside in subsets.T])
    by_size = np.array([1 / (d * math.comb(d - 1, size)) for size in range(d)])
    return _Game(subsets, before, before + bits[:, None], by_size[subsets.sum(axis=1)[before]])


def _some_orders(d: int, rng: np.random.Generator) -> _Game:
    """Random orders and their reversals, which together are exact for all effects of two columns.

    The steps along one order add up to the whole, so the shares do too.
    """
    pairs = max(_LEAST_PAIRS, 2**MOST_EXACT // (2 * d))
    ranks = rng.permuted(np.tile(np.arange(d), (pairs, 1)), axis=1)
    ranks = np.concatenate([ranks, d - 1 - ranks])
    subsets = ranks[:, None, :] < np.arange(d + 1)[:, None]
    before = ranks.T + (d + 1) * np.arange(len(ranks))
    return _Game(subsets.reshape(-1, d), before, before + 1, np.full(before.shape, 0.5 / pairs))


def _is_additive(model: Model) -> bool:
    if not model.has(Mixture) or model.scorer is not model.mixture:
        return False
    joint = model.mixture.joint
    return joint.k == len(joint.priors) and all(factor.independent for factor in joint.factors)


def _additive_shares(model: Model, cells: Floats, chosen: Ints, runner_up: Ints) -> Floats:
    joint = model.mixture.joint
    latent, shares = model.mixture.latent(joint.supported(cells)), np.zeros(cells.shape)
    for classes, sign in ((chosen, 1), (runner_up, -1)):
        for c in np.unique(classes).tolist():
            for factor in joint.cell_factors:
                where = np.ix_(classes == c, factor.columns)
                shares[where] += sign * factor.cell_log_prob(c, latent[where])
    # A flag speaks for its column.
    return np.asarray(shares.reshape(len(cells), -1, len(model.schema.columns)).sum(axis=1))


def _shapley_shares(
    model: Model, cells: Floats, chosen: Ints, runner_up: Ints, game: _Game
) -> Floats:
    """Shapley values of the log-odds, with the columns outside a subset integrated out."""
    (n, width), count = cells.shape, len(game.subsets)
    odds, rows = np.empty((n, count)), np.arange(n)
    step = max(1, block_rows(width + model.size) // n)
    for start in range(0, count, step):
        known = np.tile(game.subsets[start : start + step], 1 + model.schema.flags)
        masked = np.where(known, cells[:, None, :], np.nan).reshape(-1, width)
        scores = model.scorer.class_scores(read_only(masked)).reshape(-1, n, len(known))
        odds[:, start : start + step] = scores[chosen, rows] - scores[runner_up, rows]
    # Once a cell has ruled the runner-up out, the odds are infinite and later cells add nothing.
    with np.errstate(invalid="ignore"):
        gains = odds[:, game.after] - odds[:, game.before]
    return np.asarray((np.where(np.isnan(gains), 0.0, gains) * game.weights).sum(axis=2))


def _rivals(model: Model, cells: Floats) -> tuple[Floats, Ints, Ints]:
    """The cells that count, the class that `predict` gives, and the likeliest of the others."""
    scores = model.scorer.class_scores(cells) + model.log_priors[:, None]
    impossible = ~np.isfinite(scores.max(axis=0))
    scores[:, impossible] = model.log_priors[:, None]
    odds = np.exp(scores - scores.max(axis=0))
    chosen = best_class((odds / odds.sum(axis=0)).T, model.loss)
    scores = np.maximum(scores, np.finfo(np.float64).min)
    scores[chosen, np.arange(len(chosen))] = -np.inf
    return np.where(impossible[:, None], np.nan, cells), chosen, scores.argmax(axis=0)


def explain(rows: Rows, rng: Any = 0) -> Explanation:
    """The same subsets serve every row, so a row's shares don't depend on the other rows."""
    model, n, d = rows.model, rows.n, len(rows.model.schema.columns)
    model.require_cells()
    if len(model.classes) < 2:
        raise ValueError("An explanation sets two classes against each other; the model has fewer.")
    generator, game, size = np.random.default_rng(seed_of(rng, "rng")), None, None
    if not _is_additive(model):
        game = _every_subset(d) if d <= MOST_EXACT else _some_orders(d, generator)
        size = max(1, 2**15 // len(game.subsets))
    chosen, runner_up = np.empty((2, n), np.int64)
    shares = np.empty((n, d))

    def visit(cells: Floats, at: slice) -> None:
        _, chosen[at], runner_up[at] = rivals = _rivals(model, cells)
        shares[at] = (
            _shapley_shares(model, *rivals, game) if game else _additive_shares(model, *rivals)
        )

    rows.each_block(visit, size)
    nothing = np.full((1, len(model.schema.widths)), np.nan)
    base = model.scorer.class_scores(read_only(nothing))[:, 0] + model.log_priors
    return Explanation(chosen, runner_up, base[chosen] - base[runner_up], shares)


def explanation_table(rows: Rows, *, classes: bool = False, rng: Any = 0) -> Any:
    """A column for each input, then "prior", and with `classes` "chosen" and "runner_up"."""
    found, model = explain(rows, rng), rows.model
    columns = numbers_by_column(model.schema, found.shares, rows.table)
    columns[free_name("prior", columns)] = Values(found.prior)
    if classes and model.target is not None:
        for name, positions in (("chosen", found.chosen), ("runner_up", found.runner_up)):
            columns[free_name(name, columns)] = values_of(model.target, positions.astype(float))
    return table_like(rows.table, columns)
