"""Inverse Cholesky factors of many matrices, without a LAPACK call for each."""

import numpy as np

from genlearn.kernels.compiling import Floats, kernel
from genlearn.kernels.tiles import padded, scratch
from genlearn.kernels.vectors import LANES, load, load_first, store


@kernel
def invert_cholesky(matrices: Floats, inverses: Floats, log_roots: Floats) -> None:
    """With `matrices[c] = L L'`, write L^-1 to `inverses[c]` and log det L to `log_roots[c]`.

    Columns with a zero on the diagonal are passed over. `inverses` starts as zeros, padded to
    whole vectors. A matrix that is not positive definite gets NaN in `log_roots`.
    """
    d = matrices.shape[1]
    size = padded(d)
    upper = scratch(size, size)
    for c in range(len(matrices)):
        # Gaussian elimination turns [A | I] into [L' | L^-1], a line at a time.
        for a in range(d):
            start = a // LANES * LANES
            if matrices[c, a, a] == 0:
                for j in range(a, size):
                    upper[a, j] = 0.0
                continue
            inverses[c, a, a] = 1.0
            for j in range(start, size, LANES):
                store(upper, (a, j), load_first(matrices, (c, a, j), LANES, d - j))
            for b in range(a):
                multiple = upper[b, a]
                for j in range(start, size, LANES):
                    line = load(upper, (a, j), LANES) - multiple * load(upper, (b, j), LANES)
                    store(upper, (a, j), line)
                for j in range(0, b + 1, LANES):
                    line = load(inverses, (c, b, j), LANES)
                    store(inverses, (c, a, j), load(inverses, (c, a, j), LANES) - multiple * line)
            if not upper[a, a] > 0:
                log_roots[c] = np.nan
                break
            root = np.sqrt(upper[a, a])
            log_roots[c] += np.log(root)
            for j in range(start, size, LANES):
                store(upper, (a, j), load(upper, (a, j), LANES) * (1 / root))
            for j in range(0, a + 1, LANES):
                store(inverses, (c, a, j), load(inverses, (c, a, j), LANES) * (1 / root))
