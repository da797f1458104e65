"""A model from each class's known distribution, with no rows, and its Bayes risk."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core.arrays import Floats, Ints, safe_log
from genlearn.core.levels import Level, in_order, plain
from genlearn.core.loss import as_loss
from genlearn.core.messages import Display, number, show, show_all
from genlearn.core.records import record
from genlearn.distributions import Distribution, Univariate
from genlearn.distributions.families import Categorical, Multinomial, MultivariateNormal, Normal
from genlearn.distributions.families.mixed import Mixed
from genlearn.mixture.factors.stated import Term, factor_of, term_of
from genlearn.mixture.joint import Joint
from genlearn.model.density import Mixture
from genlearn.model.model import Model, Training
from genlearn.table.decoding import free_name
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import UNROUNDED, Survey


@record("stated_mixture")
@dataclass(frozen=True, eq=False)
class StatedMixture(Mixture):
    """One component a class. Its parameters have no errors, and its risk is the least possible."""

    does = "stand as the truth of a study"

    @cached_property
    def terms(self) -> list[Term]:
        return [term_of(factor) for factor in self.joint.factors]

    def check(self, widths: Ints, n_classes: int) -> None:
        super().check(widths, n_classes)
        if self.warp is not None or any(len(term.members) != n_classes for term in self.terms):
            raise ValueError("A rule must have one distribution for each class.")


_DTYPES = {bool: "bool", int: "int64", float: "float64", str: "text"}


class _Entry(NamedTuple):
    """One distribution, and the names of its columns: None for each if they have none."""

    names: tuple[str | None, ...]
    member: Any


def _width(member: Distribution) -> int:
    if isinstance(member, Multinomial):
        return len(member.probabilities)
    return len(member.mean) if isinstance(member, MultivariateNormal) else 1


def _pieces(given: Any, label: Level) -> list[Distribution]:
    """Parameters that are lists give independent columns."""
    given = given if isinstance(given, Distribution) else getattr(given, "distribution", given)
    if not isinstance(given, Distribution):
        raise ValueError(
            f"Class {show(label)} needs a distribution with its parameters, such as "
            f"gl.Normal(mean=0, variance=1), not {show(given)}."
        )
    if isinstance(given, MultivariateNormal) and len(given.mean) == 1:
        return [Normal(mean=given.mean[0], variance=given.variance[0])]
    shape = given.shape_of_parameters if isinstance(given, Univariate) else ()
    if len(shape) > 1 or (isinstance(given, Multinomial) and np.ndim(given.trials)):
        raise ValueError(f"Class {show(label)} needs one distribution, not an array: {given}.")
    if not shape:
        return [given]
    columns = zip(*np.broadcast_arrays(*given.params.values()), strict=True)
    return [type(given)(**dict(zip(given.params, column, strict=True))) for column in columns]


def _entries(given: Any, label: Level) -> Iterator[_Entry]:
    if not isinstance(given, Mapping):
        for item in given if isinstance(given, list | tuple) else [given]:
            yield from (_Entry((None,) * _width(piece), piece) for piece in _pieces(item, label))
        return
    for key, item in given.items():
        names, pieces = list(key) if isinstance(key, tuple) else [key], _pieces(item, label)
        if len(names) != (width := sum(map(_width, pieces))):
            raise ValueError(
                f"In class {show(label)}, {show(key)} has a distribution of {width} columns. Name "
                "them all, in a tuple."
            )
        for piece in pieces:
            yield _Entry(tuple(str(names.pop(0)) for _ in range(_width(piece))), piece)


def _kind(entry: _Entry) -> str:
    """Distributions can be compared only within one of these kinds."""
    member, names = entry.member, [name for name in entry.names if name is not None]
    if isinstance(member, Univariate):
        kind = "a count" if member.support.whole else "a continuous number"
    else:
        kind = f"a {member.name}" + (f" of {_width(member)}" if _width(member) > 1 else "")
    return f"{kind} for {show_all(names)}" if names else kind


def _aligned(classes: Mapping[Level, Any]) -> list[tuple[_Entry, ...]]:
    """For each group of columns, every class's entry."""
    lists = {label: list(_entries(given, label)) for label, given in classes.items()}
    (first, model), *others = lists.items()
    order = {entry.names: j for j, entry in enumerate(model)}
    for label, other in others:
        if other and other[0].names[0] is not None:
            other.sort(key=lambda entry: order.get(entry.names, len(order)))
        ours, theirs = ("; ".join(map(_kind, side)) or "nothing" for side in (model, other))
        if ours != theirs:
            raise ValueError(
                f"Class {show(first)} has {ours}, but {show(label)} has {theirs}. Give every class "
                "the same columns, each of one kind: a density cannot be compared with a mass."
            )
    if not model:
        raise ValueError("The classes have no columns. Give each a distribution.")
    return list(zip(*lists.values(), strict=True))


def _categories(name: str, levels: tuple[Level, ...]) -> Column:
    types = {type(level) for level in levels}
    dtype = _DTYPES.get(types.pop(), "object") if len(types) == 1 else "object"
    return Column(name, "category", dtype, levels)


def _span(members: list[Any]) -> Floats:
    """(2, columns): a range to stand for that of training rows, which plots and draws go by."""
    if isinstance(members[0], Multinomial):
        return np.outer([0, max(member.trials for member in members)], np.ones(_width(members[0])))
    if not isinstance(members[0], Univariate):
        members = [Normal(mean=member.mean, variance=member.variance) for member in members]
    shares = np.array([[1e-12], [1e-3], [1 - 1e-3], [1 - 1e-12]])
    least, low, high, most = np.stack([member.quantile(shares) for member in members], axis=1)
    # Draws keep to the range's side of 0, so it must cross 0 if the tails do.
    low = np.where(least < 0, np.minimum(low, -1e-9 * (high - low)), low).min(axis=0)
    high = np.where(most > 0, np.maximum(high, 1e-9 * (high - low)), high).max(axis=0)
    if members[0].support.whole:
        low, high = np.floor(low), np.maximum(np.ceil(high), np.floor(low) + 1)
    return np.array([low, high])


def _described(names: list[str], members: list[Any]) -> tuple[list[Column], list[Any], Floats]:
    """The columns, the members as they see the encoded cells, and the cells' ranges."""
    if isinstance(members[0], Categorical):
        levels = in_order(level for member in members for level in member.levels)
        tables = (dict(zip(member.levels, member.probabilities, strict=True)) for member in members)
        shares = np.array([[table.get(level, 0.0) for level in levels] for table in tables])
        coded = [Categorical(probabilities=share) for share in shares]
        return [_categories(names[0], levels)], coded, np.array([[0.0], [len(levels) - 1]])
    first = members[0]
    whole = first.support.whole if isinstance(first, Univariate) else isinstance(first, Multinomial)
    columns = [Column(name, "number", "int64" if whole else "float64") for name in names]
    return columns, members, _span(members)


def stated_model(distributions: Any) -> Model:
    """The classes are sorted, as a fitted model's are, and have equal priors."""
    if not isinstance(distributions, Mapping) or len(distributions) < 2:
        raise ValueError(
            "Give two or more classes, each with its distribution, as in "
            '{"a": gl.Normal(mean=0, variance=1), "b": gl.Normal(mean=2, variance=1)}, not '
            f"{show(distributions)}."
        )
    given = {plain(label): stated for label, stated in distributions.items()}
    if any(label is None or label != label for label in given):
        raise ValueError("None and NaN stand for an unknown class. Give that class a label.")
    labels, inputs, factors, spans = in_order(given), list[Column](), [], []
    groups = _aligned({label: given[label] for label in labels})
    for entries in groups:
        places = len(inputs) + np.arange(len(entries[0].names))
        names = [name or f"x{j}" for name, j in zip(entries[0].names, places, strict=True)]
        columns, members, span = _described(names, [entry.member for entry in entries])
        inputs += columns
        factors.append(factor_of(Term(places, members)))
        spans.append(span)
    names = [column.name for column in inputs]
    if len(set(names)) < len(names):
        raise ValueError(f"A column has two distributions, among {show_all(names)}. Keep one.")
    decimals = np.array([UNROUNDED if column.dtype == "float64" else 0 for column in inputs])
    low, high = np.hstack(spans)
    k = len(labels)
    joint = Joint(np.full(k, 1 / k), np.arange(k), np.ones(k), tuple(factors))
    return Model(
        Schema(tuple(inputs), named=groups[0][0].names[0] is not None),
        _categories(free_name("class", names), labels),
        Survey(0, low, high, np.zeros(len(inputs)), decimals),
        Training(joint.priors),
        (StatedMixture(joint),),
    )


NO_RISK = "A loss that varies by row has no Bayes risk. For that, give a number for each cost."
_MOST_CELLS = 2**22
_SCRAMBLES, _POINTS = 8, 2**14


class Risk(NamedTuple):
    """`error` is the standard error of a numerical integral, and 0 if the value is exact."""

    value: float
    error: float = 0.0


def prices(model: Model) -> Floats:
    """The loss of each action in each class, (classes, actions)."""
    if model.loss and model.loss.by_row:
        raise ValueError(NO_RISK)
    return as_loss(model.loss, model.classes).table


def width_of(terms: Sequence[Term]) -> int:
    return sum(len(term.columns) for term in terms)


def _number_from(member: Any, u: Floats) -> Floats:
    """Distributed as `member.quantile(u)`, but without a bisection for each value."""
    if isinstance(member, Mixed):
        x, starts = np.empty(len(u)), np.cumsum([0.0, *member.weights[:-1]])
        chosen = np.searchsorted(starts, u, side="right") - 1
        for c, (weight, component) in enumerate(
            zip(member.weights, member.components, strict=True)
        ):
            within = (u[chosen == c] - starts[c]) / weight
            x[chosen == c] = _number_from(component, within.clip(1e-16, 1 - 1e-16))
        return x
    if isinstance(member, Univariate) and member.support.whole and len(u):
        low, high = member.quantile([u.min(), u.max()])
        if high - low < len(u):
            return np.asarray(low + np.searchsorted(member.cdf(np.arange(low, high)), u))
    return np.asarray(member.quantile(u))


def from_uniform(terms: Sequence[Term], c: int, u: Floats, rng: np.random.Generator) -> Floats:
    """Rows of class `c` from uniform ones, so that evenly spread points stay evenly spread."""
    cells, u = np.empty(u.shape), u.clip(1e-16, 1 - 1e-16)
    for columns, members in terms:
        match member := members[c]:
            case MultivariateNormal():
                root = np.linalg.cholesky(member.covariance)
                cells[:, columns] = member.mean + scipy.special.ndtri(u[:, columns]) @ root.T
            case Multinomial():
                cells[:, columns] = member.sample(len(u), rng=rng)
            case _:
                cells[:, columns[0]] = _number_from(member, u[:, columns[0]])
    return cells


@np.errstate(all="ignore")
def action_losses(log_joint: Floats, table: Floats) -> Floats:
    """Each action's expected loss, (actions, ...), from log p(x, class) of shape (classes, ...)."""
    # Where some densities are infinite, or all are 0, those classes share the posterior.
    scores = np.nan_to_num(log_joint, nan=-1e300, neginf=-1e300, posinf=1e300)
    odds = np.exp(scores - scores.max(axis=0))
    return np.asarray(np.tensordot(table, odds / odds.sum(axis=0), (0, 0)))


# From rows of cells to the position of the action that a rule takes for each.
Decider = Callable[[Floats], Ints]


def _best_on_a_line(members: Sequence[Univariate], priors: Floats, table: Floats) -> Decider:
    def best(cells: Floats) -> Ints:
        log_joint = safe_log(priors)[:, None] + [member.log_prob(cells[:, 0]) for member in members]
        return np.asarray(action_losses(log_joint, table).argmin(axis=0))

    return best


def _stretches(
    members: Sequence[Univariate], decide: Decider, n_actions: int
) -> tuple[Floats, Ints]:
    """The ascending points after which the action changes, from -inf, and the action after each."""

    def action(x: Floats) -> Ints:
        return decide((np.floor(x) if members[0].support.whole else x)[:, None])

    shares = scipy.special.ndtr(np.linspace(-7.5, 7.5, 6001))
    grid = np.unique([member.quantile(shares) for member in members])
    grid = grid[np.isfinite(grid)]
    actions = action(grid)
    changes = np.flatnonzero(np.diff(actions))
    low, high = grid[changes], grid[changes + 1]
    cuts, taken = [np.full(1, -np.inf)], [actions[:1]]
    # Another action may be best for a short stretch between two points of the grid.
    while low.size and len(cuts) < 4 * n_actions:
        before, start, stop = action(low), low, high
        for _ in range(80):
            middle = start / 2 + stop / 2
            same = action(middle) == before
            start, stop = np.where(same, middle, start), np.where(same, stop, middle)
        cuts.append(start)
        taken.append(action(stop))
        unfinished = taken[-1] != action(high)
        low, high = stop[unfinished], high[unfinished]
    order = np.argsort(edges := np.concatenate(cuts))
    return edges[order], np.concatenate(taken)[order]


def _on_a_line(
    members: Sequence[Univariate], priors: Floats, table: Floats, decide: Decider
) -> float:
    """Finds where the action changes, and adds up the classes' probabilities between."""
    edges, actions = _stretches(members, decide, table.shape[1])
    masses = np.diff([member.cdf(np.append(edges, np.inf)) for member in members])
    return float(priors @ (masses * table[:, actions]).sum(axis=1))


def _one_number(terms: Sequence[Term]) -> Sequence[Univariate] | None:
    alone = len(terms) == 1 and isinstance(terms[0].members[0], Univariate)
    return terms[0].members if alone else None


def thresholds(model: Model) -> Floats | None:
    """Where the best action changes, if there is one column of numbers; midway between counts."""
    if not (members := _one_number(model.part(StatedMixture).terms)):
        return None
    table = prices(model)
    cuts = _stretches(members, _best_on_a_line(members, model.priors, table), table.shape[1])[0][1:]
    return np.floor(cuts) + 0.5 if members[0].support.whole else cuts


def _projected(terms: Sequence[Term]) -> list[Normal] | None:
    """For normal classes with one covariance and means on a line, all that matters: that line."""
    classes = list(zip(*(term.members for term in terms), strict=True))
    if not all(isinstance(entry, Normal | MultivariateNormal) for row in classes for entry in row):
        return None
    means = np.array([np.hstack([entry.mean for entry in row]) for row in classes])
    first, *others = (
        scipy.linalg.block_diag(*(getattr(entry, "covariance", entry.variance) for entry in row))
        for row in classes
    )
    if not all(np.allclose(other, first, rtol=1e-13, atol=0) for other in others):
        return None
    whitened = np.linalg.solve(np.linalg.cholesky(first), (means - means[0]).T).T
    _, sizes, axes = np.linalg.svd(whitened, full_matrices=False)
    if sizes[1:].max(initial=0) > 1e-12 * sizes[0]:
        return None
    return [Normal(mean=mean, variance=np.array(1.0)) for mean in whitened @ axes[0]]


def _outcomes(members: Sequence[Any]) -> Floats | None:
    """All the rows of a term that have any probability to speak of, unless they are too many."""
    match members[0]:
        case Categorical(levels=levels):
            return np.arange(len(levels), dtype=np.float64)[:, None]
        case Multinomial(probabilities=probabilities):
            d, totals = len(probabilities), sorted({int(member.trials) for member in members})
            if sum(math.comb(n + d - 1, n) for n in totals) * d > _MOST_CELLS // 4:
                return None
            # Stars and bars.
            bars = [
                (-1, *places, n + d - 1)
                for n in totals
                for places in itertools.combinations(range(n + d - 1), d - 1)
            ]
            return np.asarray(np.diff(bars) - 1, dtype=np.float64)
        case Univariate(support=support) if support.whole:
            ends = np.array([member.quantile([1e-14, 1 - 1e-14]) for member in members])
            if np.ptp(ends) < _MOST_CELLS:
                return np.arange(ends.min(), ends.max() + 1)[:, None]
    return None


def _by_summing(
    terms: Sequence[Term], priors: Floats, table: Floats, decide: Decider | None = None
) -> float | None:
    """The risk of `decide`, or without one the least."""
    masses, outcomes = priors[:, None], []
    for _, members in terms:
        rows = _outcomes(members)
        if rows is None or len(rows) * masses.size > _MOST_CELLS:
            return None
        chances = np.array([member.prob(rows).ravel() for member in members])
        masses = (masses[:, :, None] * chances[:, None]).reshape(len(priors), -1)
        outcomes.append(rows)
    losses = table.T @ masses
    if decide is None:
        return float(losses.min(axis=0).sum())
    possible = np.flatnonzero(masses.any(axis=0))
    places = np.unravel_index(possible, [len(rows) for rows in outcomes])
    cells = np.hstack([rows[at] for rows, at in zip(outcomes, places, strict=True)])
    return float(losses[decide(cells), possible].sum())


def _by_sobol_points(known: StatedMixture, table: Floats, decide: Decider | None = None) -> Risk:
    """The mean of the least expected loss, or of what the actions of `decide` cost beyond it.

    The least expected loss is continuous in a row, which suits evenly spread points.
    """
    from scipy.stats import qmc

    rng, priors = np.random.default_rng(0), known.priors
    totals = np.zeros(_SCRAMBLES)
    for scramble, c in itertools.product(range(_SCRAMBLES), np.flatnonzero(priors).tolist()):
        u = qmc.Sobol(width_of(known.terms), rng=rng).random(_POINTS)
        cells = from_uniform(known.terms, c, u, rng)
        losses = action_losses(safe_log(priors)[:, None] + known.class_scores(cells), table)
        least = losses.min(axis=0)
        figures = least if decide is None else losses[decide(cells), np.arange(_POINTS)] - least
        totals[scramble] += priors[c] * figures.mean()
    return Risk(float(totals.mean()), float(totals.std(ddof=1) / np.sqrt(_SCRAMBLES)))


def bayes_risk(model: Model) -> Risk:
    """Under the model's own priors and loss. NaN if that varies by row."""
    if model.loss and model.loss.by_row:
        return Risk(np.nan, np.nan)
    known, priors, table = model.part(StatedMixture), model.priors, prices(model)
    if line := _one_number(known.terms) or _projected(known.terms):
        return Risk(_on_a_line(line, priors, table, _best_on_a_line(line, priors, table)))
    total = _by_summing(known.terms, priors, table)
    return _by_sobol_points(known, table) if total is None else Risk(total)


def risk_of(model: Model, decide: Decider) -> Risk:
    """The mean loss of another rule, under the model's distributions, priors and loss."""
    known, priors, table = model.part(StatedMixture), model.priors, prices(model)
    if line := _one_number(known.terms):
        return Risk(_on_a_line(line, priors, table, decide))
    if (total := _by_summing(known.terms, priors, table, decide)) is not None:
        return Risk(total)
    least, excess = bayes_risk(model), _by_sobol_points(known, table, decide)
    return Risk(least.value + excess.value, math.hypot(least.error, excess.error))


def _terms(model: Model, c: int) -> Iterator[tuple[list[int], Any]]:
    for columns, members in model.part(StatedMixture).terms:
        member, levels = members[c], model.schema.columns[columns[0]].levels
        if levels:
            member = Categorical(probabilities=member.probabilities, levels=levels)
        yield columns.tolist(), member


def stated_parameters(model: Model) -> Iterator[tuple[int, int, str, float]]:
    """Each parameter's class, cell, name and value."""
    name_of = model.schema.cell_name
    for c in range(len(model.classes)):
        for cells, member in _terms(model, c):
            for name, value in member.params.items():
                for at, entry in np.ndenumerate(value):
                    if isinstance(member, Categorical):
                        yield c, cells[0], f"probability[{member.levels[at[0]]}]", entry
                    elif len(at) < 2:
                        yield c, cells[at[0] if at else 0], name, entry
                    elif at[0] <= at[1]:
                        pair = (
                            "variance" if at[0] == at[1] else f"covariance[{name_of(cells[at[1]])}]"
                        )
                        yield c, cells[at[0]], pair, entry


def _risk_text(risk: Risk) -> str:
    if np.isnan(risk.value):
        return NO_RISK
    error = f" ± {risk.error:.1g}" if risk.error else ""
    return f"Bayes risk {risk.value:.6g}{error}: no rule has a lower mean loss."


def rule_table(model: Model, title: str = "") -> Display:
    rows = [
        [
            str(label),
            number(model.priors[c], digits=4),
            ", ".join(map(model.schema.cell_name, cells)),
            repr(member),
        ]
        for c, label in enumerate(model.classes)
        for cells, member in _terms(model, c)
    ]
    remark = _risk_text(bayes_risk(model))
    return Display(title, ["class", "prior", "columns", "distribution"], rows, [remark], (0, 2, 3))
