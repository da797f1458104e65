"""A small shop whose tables have a key of each kind, and known dependence between them."""

import datetime

import numpy as np
import polars as pl

COUNTRIES = ["DE", "FR", "IT", "ES"]


def shop(n=150, seed=0):
    rng = np.random.default_rng(seed)
    start = np.datetime64("2024-01-01")
    rich, joined = rng.random(n) < 0.4, start + rng.integers(200, size=n)
    ids = 1000 + rng.permutation(8000)[:n]
    customers = {
        "customer_id": ids,
        "email": [f"real.person{at}@mail.test" for at in range(n)],
        "country": rng.choice(COUNTRIES, n),
        "tier": np.where(rich, "gold", "plain"),
        "joined": joined,
    }
    owner = np.arange(n).repeat(rng.poisson(np.where(rich, 4, 1.2)))
    order = np.arange(len(owner)).repeat(sizes := rng.integers(1, 4, len(owner)))
    amount = np.round(np.exp(rng.normal(2 + 1.5 * rich[owner][order], 0.3)), 2)
    orders = {
        "id": np.arange(len(owner), dtype=np.int32) + 1,
        "customer_id": ids[owner],
        "placed": joined[owner] + rng.integers(60, size=len(owner)),
        "total": np.bincount(order, amount).round(2),
    }
    lines = {
        "order_id": order + 1,
        "line_no": np.concatenate([np.arange(size) + 1 for size in sizes]),
        "amount": amount,
    }
    countries = {"code": COUNTRIES, "founded": [datetime.date(1950 + at, 1, 1) for at in range(4)]}
    tables = {"customers": customers, "orders": orders, "lines": lines, "countries": countries}
    return {name: pl.DataFrame(columns) for name, columns in tables.items()}


def orphans(tables, child, columns, parent, targets):
    """Counted by a join, and not by the product's own code."""
    rows = tables[child].drop_nulls(columns)
    return len(rows.join(tables[parent], left_on=columns, right_on=targets, how="anti"))
