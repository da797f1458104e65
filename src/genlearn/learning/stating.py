"""A model from each class's known distribution, with no rows."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import Floats
from genlearn.core.levels import Level, in_order, plain
from genlearn.core.messages import show, show_all
from genlearn.distributions import Distribution, Univariate
from genlearn.distributions.families import Categorical, Multinomial, MultivariateNormal, Normal
from genlearn.factors.stated import Term, factor_of
from genlearn.models.joint import Joint
from genlearn.models.model import Model, Training
from genlearn.models.stated import StatedMixture
from genlearn.tables.decoding import free_name
from genlearn.tables.schema import Column, Schema
from genlearn.tables.survey import UNROUNDED, Survey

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
    return [type(given)(**dict(zip(given.params, own, strict=True))) for own in columns]


def _entries(given: Any, label: Level) -> Iterator[_Entry]:
    if not isinstance(given, Mapping):
        for own in given if isinstance(given, list | tuple) else [given]:
            yield from (_Entry((None,) * _width(piece), piece) for piece in _pieces(own, label))
        return
    for key, own in given.items():
        names, pieces = list(key) if isinstance(key, tuple) else [key], _pieces(own, label)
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
    for label, own in others:
        if own and own[0].names[0] is not None:
            own.sort(key=lambda entry: order.get(entry.names, len(order)))
        ours, theirs = ("; ".join(map(_kind, side)) or "nothing" for side in (model, own))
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
        return np.outer([0, max(own.trials for own in members)], np.ones(_width(members[0])))
    if not isinstance(members[0], Univariate):
        members = [Normal(mean=own.mean, variance=own.variance) for own in members]
    shares = np.array([[1e-12], [1e-3], [1 - 1e-3], [1 - 1e-12]])
    least, low, high, most = np.stack([own.quantile(shares) for own in members], axis=1)
    # Draws keep to the range's side of 0, so it must cross 0 if the tails do.
    low = np.where(least < 0, np.minimum(low, -1e-9 * (high - low)), low).min(axis=0)
    high = np.where(most > 0, np.maximum(high, 1e-9 * (high - low)), high).max(axis=0)
    if members[0].support.whole:
        low, high = np.floor(low), np.maximum(np.ceil(high), np.floor(low) + 1)
    return np.array([low, high])


def _described(names: list[str], members: list[Any]) -> tuple[list[Column], list[Any], Floats]:
    """The columns, the members as they see the encoded cells, and the cells' ranges."""
    if isinstance(members[0], Categorical):
        levels = in_order(level for own in members for level in own.levels)
        tables = (dict(zip(own.levels, own.probabilities, strict=True)) for own in members)
        shares = np.array([[own.get(level, 0.0) for level in levels] for own in tables])
        coded = [Categorical(probabilities=own) for own in shares]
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
    given = {plain(label): own for label, own in distributions.items()}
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
    decimals = np.array([UNROUNDED if own.dtype == "float64" else 0 for own in inputs])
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
