"""Each column's share of the log-odds of one class against another, or against all others."""

from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.levels import positions
from genlearn.core.loss import Loss
from genlearn.core.membership import everywhere
from genlearn.core.messages import show, suggest
from genlearn.core.options import option_name, seed_of
from genlearn.io.sources.base import block_rows
from genlearn.mixture.factors import CellFactor, take_columns
from genlearn.mixture.joint import log_total
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.queries.decisions import best_class
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.shapley import Game, Shapley
from genlearn.table.decoding import Values, free_name, numbers_by_column, table_like, values_of

# Up to this many columns every subset is scored. Beyond it, the prefixes of some orders are.
MOST_EXACT = 10
_LEAST_PAIRS = 7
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


class Contest(NamedTuple):
    """The two sides in each row of a block. Either all rows face `ALL_OTHERS`, or none does."""

    model: Model
    chosen: Ints
    runner_up: Ints

    def odds(self, scores: Floats, rows: Ints) -> Floats:
        """The log-odds, less `head_start`, by columns of `scores` that belong to these `rows`."""
        at, chosen = np.arange(len(rows)), self.chosen[rows]
        if self.runner_up[0] == ALL_OTHERS:
            priors = self.model.log_priors
            others = np.where(np.arange(len(priors)) == self.chosen[0], -np.inf, priors)
            against = log_total(np.ascontiguousarray(scores), others)
        else:
            against = scores[self.runner_up[rows], at]
        with np.errstate(invalid="ignore"):
            return np.asarray(scores[chosen, at] - against)

    @property
    def game(self) -> Game:
        scorer = self.model.scorer
        return Game(
            lambda cells, rows: self.odds(scorer.class_scores(cells), rows),
            lambda prefixes: self.odds(scorer.prefix_scores(prefixes), prefixes.places[1]),
        )

    def blind(self) -> Floats:
        """`odds` of each row with none of its cells."""
        nothing, n = np.full((1, len(self.model.schema.widths)), np.nan), len(self.chosen)
        scores = self.model.scorer.class_scores(read_only(nothing))
        return self.odds(scores.repeat(n, axis=1), np.arange(n))

    def head_start(self) -> Floats:
        """What the priors add. It is kept out of the shares, since it may be infinite."""
        priors = np.append(self.model.log_priors, 0.0)
        return np.asarray(priors[self.chosen] - priors[self.runner_up])


def _adds_by_factor(model: Model) -> bool:
    """Whether the log-odds of two classes are a sum over factors, each of which can be exact."""
    if not model.has(Mixture) or model.scorer is not model.mixture:
        return False
    joint = model.mixture.joint
    small = (factor.independent or len(factor.columns) <= MOST_EXACT for factor in joint.factors)
    return joint.k == len(joint.priors) and all(small)


def _factor_game(contest: Contest, factor: CellFactor) -> Game:
    """Of the factor's own columns."""

    def odds(x: Floats, rows: Ints) -> Floats:
        scores = np.zeros((factor.k, len(x)))
        factor.add_log_prob(x, everywhere(len(x), factor.k), scores)
        return contest.odds(scores, rows)

    return Game(odds)


def _shares_by_factor(contest: Contest, cells: Floats) -> Floats:
    model, joint = contest.model, contest.model.mixture.joint
    latent, shares = model.mixture.latent(joint.supported(cells)), np.zeros(cells.shape)
    for classes, sign in ((contest.chosen, 1), (contest.runner_up, -1)):
        for c in np.unique(classes).tolist():
            for factor in joint.cell_factors:
                if factor.independent:
                    where = np.ix_(classes == c, factor.columns)
                    shares[where] += sign * factor.cell_log_prob(c, latent[where])
    for factor in joint.cell_factors:
        if not factor.independent:
            shapley, game = Shapley(len(factor.columns)), _factor_game(contest, factor)
            shares[:, factor.columns] = shapley(game, take_columns(latent, factor.columns))
    # A flag speaks for its column.
    return np.asarray(shares.reshape(len(cells), -1, len(model.schema.columns)).sum(axis=1))


def _contest(
    model: Model, cells: Floats, loss: Loss | None, toward: int | None
) -> tuple[Contest, Floats]:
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
    return Contest(model, chosen, runner_up), np.where(impossible[:, None], np.nan, cells)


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
    additive = _adds_by_factor(model) and (g is None or len(model.classes) == 2)
    pairs = max(_LEAST_PAIRS, 2**MOST_EXACT // (2 * d))
    shapley = Shapley.of(d, MOST_EXACT, pairs, generator)
    size = shapley.block_rows
    if additive:
        joined = (factor for factor in model.mixture.joint.factors if not factor.independent)
        sizes = (Shapley(len(factor.columns)).block_rows for factor in joined)
        size = min(sizes, default=block_rows(len(model.schema.widths) + model.size))
    found = Explanation(np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n), np.empty((n, d)))

    def visit(cells: Floats, at: slice) -> None:
        contest, cells = _contest(model, cells, loss and loss.take(at), g)
        found.chosen[at], found.runner_up[at] = contest.chosen, contest.runner_up
        found.prior[at] = contest.blind() + contest.head_start()
        found.shares[at] = (
            _shares_by_factor(contest, cells) if additive else shapley(contest.game, cells)
        )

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
        for name, side in (("chosen", found.chosen), ("runner_up", found.runner_up)):
            codes = np.where(side == ALL_OTHERS, np.nan, side)
            columns[free_name(name, columns)] = values_of(model.target, codes)
    return table_like(rows.table, columns)
