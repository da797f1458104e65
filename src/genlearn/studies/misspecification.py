"""Where maximum likelihood converges when the family is wrong.

It approaches the member with the greatest expected log likelihood under the truth, which is the
nearest in Kullback-Leibler divergence. That is a weighted fit to the nodes of a quadrature rule.
"""

from typing import Any

import numpy as np
import scipy

from genlearn.core import Floats
from genlearn.distributions import Univariate
from genlearn.distributions.quadrature import nodes
from genlearn.likelihood.maximum import Maximum, estimate_columns

# A limit that moves by `_DRIFT` when tails of this probability are cut off does not exist.
_TAIL, _DRIFT = 1e-11, 0.03


def _population(truth: Univariate, family: type[Univariate]) -> tuple[Floats, Floats]:
    """Ascending values, and their probabilities."""
    if family.smooth or truth.support.whole:
        x, weights = nodes(truth)
    else:
        # A kink in the likelihood is placed no more exactly than the nodes are spaced.
        z = np.linspace(-8, 8, 2**15 + 1)
        x, weights = truth.quantile(scipy.special.ndtr(z)), np.exp(-(z**2) / 2)
    order = np.argsort(x)
    order = order[weights[order] > 0]
    return x[order], weights[order] / weights.sum()


def _nearest(x: Floats, weights: Floats, family: type[Univariate], fixed: Any) -> Maximum:
    shares = weights / weights.sum()
    return estimate_columns(x[:, None], family, weights=shares[:, None], fixed=fixed)


@np.errstate(all="ignore")
def limit_of(
    truth: Univariate, family: type[Univariate], fixed: Any
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """The estimates' limits, their sandwich variances for one value, and what to say of them."""
    x, weights = _population(truth, family)
    inside = family.support.contains(x)
    if not inside.any() or family.support.whole > truth.support.whole:
        raise ValueError(
            f"The {family.name} family cannot be fitted to draws from {truth}: its values must be "
            f"{family.support.description}."
        )
    notes = [
        f"This {family.name} fit cannot reach the truth, so the Cramér-Rao bound does not apply."
    ]
    if (outside := weights[~inside].sum()) > 1e-9:
        notes.append(
            f"About {100 * outside:.2g}% of the values are not {family.support.description}, and "
            "a sample that holds one fails."
        )
    x, weights = x[inside], weights[inside]
    body = (weights.cumsum() > _TAIL) & (weights[::-1].cumsum()[::-1] > _TAIL)
    tops = _nearest(x, weights, family, fixed), _nearest(x[body], weights[body], family, fixed)
    limits, cut = (np.concatenate(list(top.params.values())) for top in tops)
    errors, cut_errors = (np.concatenate(list(top.stderr(sandwich=True).values())) for top in tops)
    # A location has no size of its own, and is judged by the spread of the values.
    spread = np.where(tops[0].coordinates.unitless, 0.0, np.ptp(truth.quantile([0.25, 0.75])))
    # Quadrature leaves such dust where symmetry says 0.
    limits[abs(limits) < 1e-8 * spread] = 0.0
    settled = (limits == cut) | (abs(limits - cut) <= _DRIFT * (abs(cut) + spread))
    normal = settled & (abs(errors - cut_errors) <= _DRIFT * cut_errors)
    # At a kink the curvature is the truth's density, which a sandwich of scores cannot see.
    normal &= family.smooth and tops[0].distribution._irregularity() is None
    for name, limit, found, usual in zip(tops[0].params, limits, settled, normal, strict=True):
        if found:
            shape = "" if usual else " Neither Fisher nor sandwich intervals apply to it."
            notes.append(
                f"The estimate of {name} converges to {limit:.6g}, which stands for its truth."
                + shape
            )
        else:
            notes.append(f"The estimate of {name} has no limit, so it has no bias or miss rate.")
    return np.where(settled, limits, np.nan), np.where(normal, errors**2, np.nan), tuple(notes)
