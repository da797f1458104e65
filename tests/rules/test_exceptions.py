import numpy as np
import pytest

import genlearn as gl


@pytest.mark.parametrize(
    ("exceptions", "links", "kept"), [(4, "auto", True), (4, None, False), (150, "auto", False)]
)
def test_new_rows_keep_a_formula_with_a_few_exceptions(exceptions, links, kept):
    net, tax = np.random.default_rng(0).integers(100, 5000, (2, 500))
    total = net + tax
    total[:exceptions] += np.arange(exceptions) * 7 + 300
    model = gl.AutoDensity(links=links, trees=False, random_state=0)
    new = model.fit({"net": net, "tax": tax, "total": total}).sample(300, rng=0)
    assert (new["total"] == new["net"] + new["tax"]).all() == kept
