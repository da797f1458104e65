"""Tables whose links are known, because they are built from them."""

import numpy as np
import pandas as pd

ORDER_LINKS = {
    "total = parts + labour",
    "town -> county",
    "opened <= closed",
    "excess is empty exactly when insured is 'no'",
}


def orders(n=300, seed=0):
    rng = np.random.default_rng(seed)
    parts, labour = rng.gamma(4, 30, n).round(2), rng.gamma(3, 20, n).round(2)
    town, insured = rng.integers(12, size=n), rng.random(n) < 0.4
    opened = np.datetime64("2022-01-01") + rng.integers(900, size=n)
    return pd.DataFrame(
        {
            "parts": parts,
            "labour": labour,
            "total": (parts + labour).round(2),
            "town": [f"t{own}" for own in town],
            "county": [f"c{own // 3}" for own in town],
            "opened": opened,
            "closed": opened + rng.integers(1, 10, n),
            "insured": np.where(insured, "yes", "no"),
            "excess": np.where(insured, rng.normal(5000, 300, n).round(), np.nan),
        }
    )


def assert_keeps_order_links(new, empty=True):
    np.testing.assert_allclose(new.total, new.parts + new.labour, atol=1e-9)
    assert (new.county == "c" + (new.town.str[1:].astype(int) // 3).astype(str)).all()
    assert (new.opened <= new.closed).all()
    assert (new.excess.isna() == ((new.insured == "no") & empty)).all()
    assert (new[["parts", "labour"]] > 0).all(axis=None)
