"""`sample_size`: how many values a stated precision takes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from genlearn.core import Floats
from genlearn.core.messages import show_all
from genlearn.distributions import Distribution
from genlearn.likelihood.contour import normal_point
from genlearn.studies.experiments import Experiment, experiment_on


@np.errstate(all="ignore")
def sizes_needed(experiment: Experiment, epsilon: Floats, level: float) -> dict[str, int]:
    """For each parameter that has both an `epsilon` and an asymptotic variance."""
    sizes = experiment.variances * (normal_point(level) / epsilon) ** 2
    pairs = zip(experiment.names, sizes, strict=True)
    return {name: max(math.ceil(size), 1) for name, size in pairs if np.isfinite(size)}


def sample_size(
    distribution: Distribution,
    epsilon: float | Mapping[str, float],
    *,
    level: float = 0.95,
    relative: bool = False,
    fixed: Mapping[str, Any] | None = None,
) -> int:
    """The least size at which each estimate lies within `epsilon` with probability `level`.

    The answer is ``z**2 * inverse(information) / epsilon**2``, which rests on the estimate being
    normal. Check a small one with `study`.

    Parameters
    ----------
    distribution
        A guess at the truth.
    epsilon : float or mapping
        It holds for every parameter, or maps those that matter to their own.
    level : float
    relative : bool
        Whether `epsilon` is a share of the parameter.
    fixed : mapping, optional
        The parameters that will not be estimated.

    Examples
    --------
    >>> from genlearn import Bernoulli
    >>> sample_size(Bernoulli(p=0.5), 0.03)
    1068
    """
    experiment = experiment_on(distribution, None, fixed)
    if not experiment.correct:
        raise ValueError(f"fixed must agree with the distribution, {distribution}.")
    margins = experiment.by_name("epsilon", epsilon)
    asked = np.array(experiment.names)[~np.isnan(margins)].tolist()
    if not asked:
        raise ValueError("epsilon is empty. Give the precision of at least one parameter.")
    sizes = sizes_needed(experiment, margins * (abs(experiment.targets) if relative else 1), level)
    if lacking := [name for name in asked if name not in sizes]:
        cause = " ".join(experiment.notes) or "A share of 0 is no margin; give an absolute one."
        raise ValueError(f"No sample size follows for {show_all(lacking)}. {cause}")
    return max(sizes.values())
