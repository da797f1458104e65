"""Climbing the log likelihood of each column of a sample from a start."""

from typing import Any

import numpy as np
import scipy

from genlearn.core import Bools, Floats, Univariate
from genlearn.core.coordinates import Coordinates
from genlearn.core.newton import limited, newton_step
from genlearn.inference.likelihood import Sample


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
    """The same without derivatives, for a likelihood with kinks or jumps, a column at a time."""
    value = sample.log_likelihood(at)
    converged, q = np.zeros(len(value), dtype=bool), len(coordinates.names)
    for j in np.flatnonzero(value > -np.inf):
        column, member = sample.columns([j]), columns_of(at, [j])
        unit = np.where(coordinates.unitless, 1.0, column.representatives().std() or 1.0)

        def loss(step: Floats, on: Sample, start: Univariate, unit: Floats = unit) -> float:
            return -float(on.log_likelihood(coordinates.moved(start, step * unit))[0])

        # A simplex can collapse against a kink, and a fresh one frees it.
        for size in (0.3, -0.03):
            simplex = size * np.eye(q + 1, q, -1)
            options = {"initial_simplex": simplex, "xatol": 1e-9, "fatol": 1e-9, "maxfev": 400 * q}
            found = scipy.optimize.minimize(
                loss, np.zeros(q), (column, member), method="Nelder-Mead", options=options
            )
            member = coordinates.moved(member, found.x * unit)
        at, value[j] = with_columns(at, [j], member), -found.fun
        # Against a cliff of infinite density, or on an endless plain, a simplex also comes to rest.
        around = np.array([loss(step, column, member) for step in np.r_[np.eye(q), -np.eye(q)]])
        converged[j] = found.success and (around > found.fun + 1e-6).all()
    return at, value, converged
