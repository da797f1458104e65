"""The record of where a privacy budget went."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Ints
from genlearn.core.records import Part, record
from genlearn.table.decoding import Values, named_table


@record("privacy_cost", rho=">=0", delta=">=0", noise=">=0")
@dataclass(frozen=True)
class Cost:
    """One run of a mechanism. `noise` is its scale: for counts, their standard deviation."""

    step: str
    columns: tuple[str, ...]
    rho: float
    delta: float
    noise: float


@record("privacy_account", epsilon=">0", delta=">0", rho=">0", max_rows=">0")
@dataclass(frozen=True, eq=False)
class Account(Part):
    """The guarantee for a person of at most `max_rows` rows, and the `costs` that sum to `rho`."""

    epsilon: float
    delta: float
    rho: float
    max_rows: int
    costs: tuple[Cost, ...]

    does = "say where a privacy budget went"

    def check(self, widths: Ints, n_classes: int) -> None:
        """It holds no index."""

    def facts(self) -> dict[str, Any]:
        shares: dict[str, float] = {}
        for cost in self.costs:
            shares[cost.step] = shares.get(cost.step, 0.0) + cost.rho / self.rho
        guarantee = {"epsilon": self.epsilon, "delta": self.delta, "max_rows": self.max_rows}
        return {"differential_privacy": guarantee | {"spent": shares}}

    @property
    def sentences(self) -> list[str]:
        """The guarantee, its unit, and where the budget went."""
        shares = self.facts()["differential_privacy"]["spent"]
        listed = ", ".join(f"{step} {share:.1%}" for step, share in shares.items())
        unit = "one row" if self.max_rows == 1 else f"up to {self.max_rows:,} rows that count"
        return [
            f"The model and its rows are differentially private, with epsilon {self.epsilon:g} and "
            f"delta {self.delta:g}, for a person of {unit}. Column names and types are public.",
            f"The budget went to: {listed}.",
        ]

    def table(self, library: str) -> Any:
        def texts(lines: list[str]) -> Values:
            levels, codes = np.unique(lines, return_inverse=True)
            return Values(codes, tuple(levels.tolist()), dtype="text")

        rho, delta, noise = np.array([(c.rho, c.delta, c.noise) for c in self.costs]).T.copy()
        columns = {
            "step": texts([cost.step for cost in self.costs]),
            "columns": texts([", ".join(cost.columns) for cost in self.costs]),
            "share": Values(rho / self.rho),
            "rho": Values(rho),
            "delta": Values(delta),
            "noise": Values(noise),
        }
        return named_table(columns, library)
