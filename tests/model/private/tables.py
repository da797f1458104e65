import numpy as np
import pandas as pd


def patients(n=3000, seed=0):
    """Smokers are ill 60% of the time, and others 10%. Weight is 50 + age / 2, give or take 3."""
    rng = np.random.default_rng(seed)
    smoker, age = rng.random(n) < 0.3, rng.integers(20, 80, n)
    weight = (50 + age / 2 + rng.normal(0, 3, n)).round(1)
    return pd.DataFrame(
        {
            "age": age,
            "weight": np.where(rng.random(n) < 0.2, np.nan, weight),
            "smoker": smoker,
            "state": np.where(rng.random(n) < np.where(smoker, 0.6, 0.1), "ill", "well"),
            "seen": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
        }
    )
