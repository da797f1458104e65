"""Simulated histories, whose rules are known."""

import numpy as np
import pandas as pd

MONTHS = pd.date_range("2020-01-01", periods=24, freq="MS")


def visits(groups, seed=0):
    """Monthly visits, some skipped, until a patient dies, leaves, or the two years end."""
    rng, rows = np.random.default_rng(seed), []
    for group in range(groups):
        sex, born = rng.choice(["f", "m"]), int(rng.integers(1940, 1990))
        month, usual = rng.integers(20), rng.normal(125 + 10 * (sex == "m"), 12)
        state, balance = "well", 0
        for visit in range(1, 25):
            paid = int(rng.integers(10, 200))
            balance += paid
            pressure = round(usual + rng.normal(0, 4), 1)
            dose = int(rng.integers(1, 90)) if state == "ill" else np.nan
            key, date = f"P{group * 7 + 1000:05d}", MONTHS[month]
            rows.append((key, date, sex, born, visit, state, dose, pressure, paid, balance))
            month += rng.choice([1, 1, 2])
            if state == "dead" or month >= len(MONTHS) or rng.random() < 0.08:
                break
            chances = [0.85, 0.15, 0] if state == "well" else [0.15, 0.7, 0.15]
            state = rng.choice(["well", "ill", "dead"], p=chances)
    names = "patient date sex born visit state dose pressure paid balance"
    return pd.DataFrame(rows, columns=names.split())


def readings(lengths, seed=0):
    """Machines with a clock, a meter that only rises, and a temperature that drifts."""
    from scipy.signal import lfilter

    rng, n = np.random.default_rng(seed), sum(lengths)
    machine = np.repeat(np.arange(len(lengths)), lengths)
    steps = pd.DataFrame({"second": rng.integers(1, 6, n), "meter": rng.poisson(3, n)})
    heat = (20 + lfilter([1], [1, -0.9], rng.normal(size=n))).round(2)
    table = (
        steps.groupby(machine).cumsum().assign(heat=heat, count=steps.groupby(machine).cumcount())
    )
    return pd.concat([pd.DataFrame({"machine": machine}), table], axis=1)
