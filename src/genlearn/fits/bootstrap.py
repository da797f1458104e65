"""Replicates of a fit, drawn in batches."""

from collections.abc import Callable

import numpy as np

from genlearn.core import Floats, progress
from genlearn.core.messages import warn
from genlearn.core.options import require_count

# Replicates are fitted in batches of about this many cells, so that memory stays bounded.
_BATCH_CELLS = 2**19


def replicate(draw: Callable[[int], Floats], repeats: int, cells: int) -> Floats:
    """`repeats` rows from `draw`, which makes as many as it is asked for, with NaN for a failure.

    Failed rows are left out, with a warning if they are many.
    """
    require_count("repeats", repeats, 19)
    starts, parts = range(0, repeats, max(_BATCH_CELLS // cells, 1)), []
    with progress.task("Refitting", len(starts)) as advance:
        for start in starts:
            parts.append(draw(min(starts.step, repeats - start)))
            advance()
    rows = np.concatenate(parts)
    failed = np.isnan(rows).any(axis=1)
    if failed.all():
        raise ValueError("No replicate of the bootstrap has an estimate: there are too few values.")
    if failed.mean() > 0.02:
        warn(f"{failed.sum():,} of {repeats:,} replicates have no estimate, and are left out.")
    return np.asarray(rows[~failed])


def resampled(weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(count, n): how often each row occurs in samples drawn with replacement."""
    total = weights.sum()
    if total < 1.5:
        raise ValueError(
            f"Weights are frequencies, and a total of {total:g} is too few to resample."
        )
    return rng.multinomial(round(total), weights / total, count).astype(np.float64)


def percentiles(rows: Floats, level: float) -> Floats:
    # Interpolating would turn an infinite estimate into NaN.
    shares = (1 - level) / 2, (1 + level) / 2
    return np.asarray(np.quantile(rows, shares, axis=0, method="inverted_cdf"))
