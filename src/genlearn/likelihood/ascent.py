"""Climbing the log likelihood of each column of a sample from a start."""

from typing import Any

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.newton import limited, newton_step
from genlearn.distributions import Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.likelihood.sample import Sample
from genlearn.likelihood.simplex import minimize_each


def columns_of(member: Univariate, which: Any) -> Univariate:
    """The member for some columns. Its parameters must all be (m,)."""
    return member._with(**{name: value[which] for name, value in member.params.items()})


def with_columns(member: Univariate, which: Any, part: Univariate) -> Univariate:
    params = {name: value.copy() for name, value in member.params.items()}
    for name, value in part.params.items():
        params[name][which] = value
    return member._with(**params)


@np.errstate(all="ignore")
def newton_ascent(
    sample: Sample, at: Univariate, coordinates: Coordinates, max_iter: int = 200
) -> tuple[Univariate, Floats, Bools]:
    """Where each column ends, its log likelihood there, and whether that is a maximum.

    Each round tries one step in every column that is still moving. A step that loses is
    shortened. One that gains more than its quadratic model promised is lengthened next time,
    which crosses the flat stretches of an exponential in few rounds.
    """
    unitless = coordinates.unitless
    expansion = sample.expand(at, coordinates)
    value = np.where(expansion.finite, expansion.value, -np.inf)
    step, gain, concave = newton_step(expansion, unitless)
    count = np.broadcast_to(sample.total, value.shape)
    stretch, idle = np.ones_like(value), np.zeros_like(value)
    # The last step leaves an error of about `near` squared. Many rows make a round dear.
    near = 2e-4 if len(sample.x) > 10**5 else 1e-6
    for _ in range(max_iter):
        # A flat likelihood gains little too, but there the steps stay long.
        stride = np.max(abs(step) * unitless, axis=1)
        arrived = concave & (gain < near**2 * count) & (stride < 10 * near)
        moving = np.flatnonzero(~arrived & (idle < 4) & (stretch > 1e-9) & (value > -np.inf))
        if not moving.size:
            break
        move = limited(stretch[moving, None] * step[moving], unitless)
        trial = coordinates.moved(columns_of(at, moving), move)
        part = sample if moving.size == value.size else sample.columns(moving)
        expansion = part.expand(trial, coordinates)
        rise, noise = expansion.value - value[moving], 1e-14 * (abs(value) + count)[moving]
        kept = expansion.finite & (rise >= -noise)
        longer = np.where(rise > 1.2 * gain[moving] + noise, 2 * np.maximum(stretch[moving], 1), 1)
        stretch[moving] = np.where(kept, np.minimum(longer, 64), np.minimum(stretch[moving] / 4, 1))
        taken = moving[kept]
        idle[taken] = np.where((rise <= noise)[kept], idle[taken] + 1, 0)
        at, value[taken] = with_columns(at, taken, columns_of(trial, kept)), expansion.value[kept]
        step[taken], gain[taken], concave[taken] = (
            new[kept] for new in newton_step(expansion, unitless)
        )
    # So near the top, the last step needs no check, and doubles the number of right digits.
    stride = np.max(abs(step) * unitless, axis=1)
    converged = concave & (gain < np.maximum(near**2 * count, 1e-4)) & (stride < 1e-2)
    at = coordinates.moved(at, np.where(converged[:, None], step, 0.0))
    return at, value + np.where(converged, gain, 0.0), converged


@np.errstate(all="ignore")
def simplex_ascent(
    sample: Sample, at: Univariate, coordinates: Coordinates
) -> tuple[Univariate, Floats, Bools]:
    """The same without derivatives, for a likelihood with kinks or jumps."""
    value = sample.log_likelihood(at)
    converged, possible = np.zeros(len(value), dtype=bool), np.flatnonzero(value > -np.inf)
    if not possible.size:
        return at, value, converged
    spread = np.broadcast_to(sample.representatives().std(axis=0), value.shape)[possible, None]
    unit = np.where(coordinates.unitless | (spread == 0), 1.0, spread)
    part, members, q = sample.columns(possible), columns_of(at, possible), unit.shape[1]

    def loss(steps: Floats, which: Ints) -> Floats:
        trial = coordinates.moved(columns_of(members, which), steps * unit[which])
        return -part.columns(which).log_likelihood(trial)

    # A simplex can collapse against a kink, and a fresh one frees it.
    for size in (0.3, -0.03):
        steps, least, rested = minimize_each(loss, len(unit), size * np.eye(q + 1, q, -1))
        members = coordinates.moved(members, steps * unit)
    # Against a cliff of infinite density, or on an endless plain, a simplex also comes to rest.
    around = [loss(step, np.arange(len(unit))) for step in np.r_[np.eye(q), -np.eye(q)]]
    value[possible], converged[possible] = -least, rested & (np.min(around, axis=0) > least + 1e-6)
    return with_columns(at, possible, members), value, converged
