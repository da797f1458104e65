"""Links are the same in any unit."""

import numpy as np
import pandas as pd
import pytest

import genlearn as gl


@pytest.mark.parametrize("unit", [1, 1e-40, 1e-175, 1e130])
def test_sums_and_orders_are_found_and_kept_in_any_unit(unit):
    rng = np.random.default_rng(0)
    a, b, start = rng.normal(size=(3, 300))
    columns = {"a": a, "b": b, "total": a + b, "start": start, "end": start + rng.random(300)}
    model = gl.AutoDensity(random_state=0, n_threads=1).fit(pd.DataFrame(columns) * unit)
    assert sorted(model.links_) == ["start <= end", "total = a + b"]
    new = model.sample(500, rng=0) / unit
    assert np.allclose(new.total, new.a + new.b) and (new.start <= new.end).all()
    assert new.a.std() == pytest.approx(1, abs=0.2)
