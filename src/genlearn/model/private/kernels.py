"""The compiled loop of balanced draws from a latent class model."""

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import kernel


@kernel
def draw_balanced(
    shares: Floats,
    offsets: Ints,
    components: Ints,
    uniforms: Floats,
    cells: Ints,
    expected: Floats,
    strength: float,
    codes: Ints,
) -> None:
    """Draw `codes` (n, d) by the components' `shares` (k, all codes), one cell after another.

    Code `c` counts in `cells[c]`. `expected` has the shares of pairs of cells, and on its diagonal
    those of single ones. A code's odds fall by `strength` for each row by which its pairs with the
    row's earlier codes are ahead of those, as in Alweiss, Liu and Sawhney's self-balancing walk.
    """
    counts = np.zeros(expected.shape)
    odds, cumulative = np.empty(len(expected)), np.empty(shares.shape[1])
    taken = np.empty(codes.shape[1], np.int64)
    for i in range(codes.shape[0]):
        for j in range(codes.shape[1]):
            first, stop = offsets[j], offsets[j + 1]
            for cell in range(cells[first:stop].min(), cells[first:stop].max() + 1):
                lead = counts[cell, cell] - i * expected[cell, cell]
                for earlier in taken[:j]:
                    lead += counts[earlier, cell] - i * expected[earlier, cell]
                odds[cell] = np.exp(-max(min(strength * lead, 30.0), -30.0))
            total = 0.0
            for code in range(first, stop):
                total += shares[components[i], code] * odds[cells[code]]
                cumulative[code] = total
            code = first
            while code < stop - 1 and cumulative[code] <= uniforms[i, j] * total:
                code += 1
            codes[i, j], taken[j] = code - first, cells[code]
        for j in range(codes.shape[1]):
            for earlier in taken[: j + 1]:
                counts[earlier, taken[j]] += 1
