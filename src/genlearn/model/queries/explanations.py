"""Each column's share of the log-odds of one class against another, or against all others."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.levels import positions
from genlearn.core.loss import Loss
from genlearn.core.messages import show, suggest
from genlearn.core.options import option_name, seed_of
from genlearn.io.sources.base import block_rows
from genlearn.mixture.joint import log_total
from genlearn.mixture.prefixes import Prefixes
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.queries.decisions import best_class
from genlearn.model.queries.rows import Rows
from genlearn.table.decoding import Values, free_name, numbers_by_column, table_like, values_of

# Up to this many columns every subset is scored. Beyond it, the prefixes of some orders are.
MOST_EXACT = 10
_PREFIXES, _LEAST_PAIRS = 820, 7
_SUBSETS_A_BLOCK = 2**15
# As a runner-up, this stands for all other classes together.
ALL_OTHERS = -1


class Explanation(NamedTuple):
    """`shares` (n, columns) and `prior` add up to the log-odds of `chosen` against `runner_up`.

    Those two are positions among the classes, and the columns are `schema.columns`.
    """

    chosen: Ints
    runner_up: Ints
    prior: Floats
    shares: Floats


class _Contest(NamedTuple):
    """The two sides in each row of a block. Either all rows face `ALL_OTHERS`, or none does."""

    model: Model
    chosen: Ints
    runner_up: Ints

    def odds(self, scores: Floats, rows: Ints) -> Floats:
        """The log-odds, less `head_start`, by columns of `scores` that belong to these `rows`."""
        at, own = np.arange(len(rows)), self.chosen[rows]
        if self.runner_up[0] == ALL_OTHERS:
            priors = self.model.log_priors
            others = np.where(np.arange(len(priors)) == self.chosen[0], -np.inf, priors)
            against = log_total(np.ascontiguousarray(scores), others)
        else:
            against = scores[self.runner_up[rows], at]
        with np.errstate(invalid="ignore"):
            return np.asarray(scores[own, at] - against)

    def blind(self) -> Floats:
        """`odds` of each row with none of its cells."""
        nothing, n = np.full((1, len(self.model.schema.widths)), np.nan), len(self.chosen)
        scores = self.model.scorer.class_scores(read_only(nothing))
        return self.odds(scores.repeat(n, axis=1), np.arange(n))

    def head_start(self) -> Floats:
        """What the priors add. It is kept out of the shares, since it may be infinite."""
        priors = np.append(self.model.log_priors, 0.0)
        return np.asarray(priors[self.chosen] - priors[self.runner_up])


def _gains(after: Floats, before: Floats) -> Floats:
    # Once a cell has ruled one side out, the odds are infinite and later cells add nothing.
    with np.errstate(invalid="ignore"):
        gains = after - before
    return np.where(np.isnan(gains), 0.0, gains)


def _is_additive(model: Model) -> bool:
    if not model.has(Mixture) or model.scorer is not model.mixture:
        return False
    joint = model.mixture.joint
    return joint.k == len(joint.priors) and all(factor.independent for factor in joint.factors)


def _additive_shares(contest: _Contest, cells: Floats) -> Floats:
    model, joint = contest.model, contest.model.mixture.joint
    latent, shares = model.mixture.latent(joint.supported(cells)), np.zeros(cells.shape)
    for classes, sign in ((contest.chosen, 1), (contest.runner_up, -1)):
        for c in np.unique(classes).tolist():
            for factor in joint.cell_factors:
                where = np.ix_(classes == c, factor.columns)
                shares[where] += sign * factor.cell_log_prob(c, latent[where])
    # A flag speaks for its column.
    return np.asarray(shares.reshape(len(cells), -1, len(model.schema.columns)).sum(axis=1))


def _exact_shares(contest: _Contest, cells: Floats) -> Floats:
    """Shapley values of the log-odds, with the columns outside a subset integrated out."""
    model, (n, width), d = contest.model, cells.shape, len(contest.model.schema.columns)
    codes, bits = np.arange(2**d), 1 << np.arange(d)
    subsets, odds = (codes[:, None] & bits) > 0, np.empty((n, len(codes)))
    step = max(1, block_rows(width + model.size) // n)
    for start in range(0, len(codes), step):
        known = np.tile(subsets[start : start + step], 1 + model.schema.flags)
        masked = np.where(known, cells[:, None, :], np.nan).reshape(-1, width)
        scores, rows = model.scorer.class_scores(read_only(masked)), np.arange(n).repeat(len(known))
        odds[:, start : start + step] = contest.odds(scores, rows).reshape(n, -1)
    before = np.array([codes[~inside] for inside in subsets.T])
    by_size = np.array([1 / (d * math.comb(d - 1, size)) for size in range(d)])
    gains = _gains(odds[:, before + bits[:, None]], odds[:, before])
    return np.asarray((gains * by_size[subsets.sum(axis=1)[before]]).sum(axis=2))


def paired_ranks(d: int, pairs: int, rng: np.random.Generator) -> Ints:
    """The columns' ranks in random orders and their reversals: exact for effects of two columns."""
    ranks = rng.permuted(np.tile(np.arange(d), (pairs, 1)), axis=1)
    return np.concatenate([ranks, d - 1 - ranks])


def _some_orders(d: int, rng: np.random.Generator) -> Ints:
    return paired_ranks(d, max(_LEAST_PAIRS, 2**MOST_EXACT // (2 * d)), rng).argsort(axis=1)


def _sampled_shares(orders: Ints, contest: _Contest, cells: Floats) -> Floats:
    """The mean gains along some orders. Those of one order add up to the whole, so these do too."""
    prefixes, (n, d) = Prefixes.of(cells, orders), (len(cells), orders.shape[1])
    own, rows, steps = prefixes.places
    if not len(rows):
        return np.zeros((n, d))
    odds = contest.odds(contest.model.scorer.prefix_scores(prefixes), rows)
    opens = np.diff(own * n + rows, prepend=-1) != 0
    gains = _gains(odds, np.where(opens, contest.blind()[rows], np.roll(odds, 1)))
    return np.bincount(rows * d + orders[own, steps], gains, n * d).reshape(n, d) / len(orders)


def _contest(
    model: Model, cells: Floats, loss: Loss | None, toward: int | None
) -> tuple[_Contest, Floats]:
    """The sides, by default `predict`'s class and the likeliest other; and the cells that count."""
    scores = model.scorer.class_scores(cells) + model.log_priors[:, None]
    impossible = ~np.isfinite(scores.max(axis=0))
    if toward is None:
        scores[:, impossible] = model.log_priors[:, None]
        odds = np.exp(scores - scores.max(axis=0))
        chosen = best_class((odds / odds.sum(axis=0)).T, loss)
        scores = np.maximum(scores, np.finfo(np.float64).min)
        scores[chosen, np.arange(len(chosen))] = -np.inf
        runner_up = scores.argmax(axis=0)
    else:
        chosen = np.full(len(cells), toward)
        runner_up = np.full(len(cells), 1 - toward if len(scores) == 2 else ALL_OTHERS)
    return _Contest(model, chosen, runner_up), np.where(impossible[:, None], np.nan, cells)


def class_toward(model: Model, toward: Any) -> int | None:
    """The position of the class that the option `toward` names."""
    if toward is None:
        return None
    if np.ndim(toward) or (g := int(positions([toward], model.classes)[0])) < 0:
        raise ValueError(
            f"{option_name('toward')} names {show(toward)}, which is not a class. "
            f"{suggest(toward, model.classes)}"
        )
    return g


def explain(rows: Rows, loss: Loss | None, toward: Any = None, rng: Any = 0) -> Explanation:
    """`loss` is the priced one of `predict`. A row's shares don't depend on the other rows."""
    model, n, d = rows.model, rows.n, len(rows.model.schema.columns)
    model.require_cells()
    if len(model.classes) < 2:
        raise ValueError("An explanation sets two classes against each other; the model has fewer.")
    g, generator = class_toward(model, toward), np.random.default_rng(seed_of(rng, "rng"))
    shares_of: Callable[[_Contest, Floats], Floats]
    if _is_additive(model) and (g is None or len(model.classes) == 2):
        shares_of, size = _additive_shares, block_rows(len(model.schema.widths) + model.size)
    elif d <= MOST_EXACT:
        shares_of, size = _exact_shares, max(1, _SUBSETS_A_BLOCK // 2**d)
    else:
        orders = _some_orders(d, generator)
        shares_of = functools.partial(_sampled_shares, orders)
        size = max(1, _SUBSETS_A_BLOCK // orders.size)
    found = Explanation(np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n), np.empty((n, d)))

    def visit(cells: Floats, at: slice) -> None:
        contest, cells = _contest(model, cells, loss and loss.take(at), g)
        found.chosen[at], found.runner_up[at] = contest.chosen, contest.runner_up
        found.prior[at] = contest.blind() + contest.head_start()
        found.shares[at] = shares_of(contest, cells)

    rows.each_slow_block("Explaining rows", visit, size)
    return found


def explanation_table(
    rows: Rows, loss: Loss | None, toward: Any = None, *, classes: bool = False, rng: Any = 0
) -> Any:
    """A column for each input, then "prior", and with `classes` "chosen" and "runner_up"."""
    found, model = explain(rows, loss, toward, rng), rows.model
    columns = numbers_by_column(model.schema, found.shares, rows.table)
    columns[free_name("prior", columns)] = Values(found.prior)
    if classes and model.target is not None:
        for name, own in (("chosen", found.chosen), ("runner_up", found.runner_up)):
            codes = np.where(own == ALL_OTHERS, np.nan, own)
            columns[free_name(name, columns)] = values_of(model.target, codes)
    return table_like(rows.table, columns)
