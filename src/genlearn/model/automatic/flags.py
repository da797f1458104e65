"""A column of 0 and 1 as two classes, from a model of the table in which its cell is a number."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.records import record
from genlearn.mixture.factors import Gaussian
from genlearn.mixture.transforms import Warp
from genlearn.model.abilities import ClassScorer, learnt_from
from genlearn.model.automatic.density import with_classes
from genlearn.model.automatic.pools import PooledColumn
from genlearn.model.density import Mixture
from genlearn.table.meanings.flag import Flag
from genlearn.table.schema import Column

_SUREST = 1e-9


def as_classes(column: Column) -> Column | None:
    """The category whose codes are the column's own values, if it is such a flag."""
    for meaning in column.meanings:
        if len(column.meanings) == 1 and isinstance(meaning, Flag) and meaning.levels == (0, 1):
            return Column(column.name, "category", column.dtype, meaning.levels)
    return None


@record("flag_scorer")
@dataclass(frozen=True, eq=False)
class FlagScorer(ClassScorer):
    """The mean of the `column` is the chance of a 1, of which training rows had that `share`."""

    column: PooledColumn
    share: float

    def check(self, widths: Ints, n_classes: int) -> None:
        self.column.check(np.append(widths, 0))
        if n_classes != 2 or not 0 < self.share < 1:
            raise ValueError("A flag needs two classes, and rows of both.")

    def weights(self) -> dict[str, float]:
        return {"boosted trees": 1.0}

    def facts(self) -> dict[str, Any]:
        return {"blend": self.weights()} | learnt_from(self.column.pool.n_rows)

    def class_scores(self, cells: Floats) -> Floats:
        chance = self.column.guess(cells).clip(_SUREST, 1 - _SUREST)
        return np.log([(1 - chance) / (1 - self.share), chance / self.share])


def by_flag(mixture: Mixture, cell: int, priors: Floats) -> Mixture:
    """The density of the other cells. Each class has a component as often as it has that value."""
    joint, warp = mixture.joint, mixture.warp
    factor: Any = next(factor for factor in joint.factors if cell in factor.columns)
    assert warp is not None
    curve = warp.curves[warp.columns.tolist().index(cell)]
    others = factor.columns != cell
    zeros = factor.cdf(int(others.argmin()), curve.upper[:1])[:, 0]
    spread = (
        {"covariance": factor.covariance[:, others][:, :, others]}
        if isinstance(factor, Gaussian)
        else {"variance": factor.variance[:, others]}
    )
    fields = {"columns": factor.columns[others], "mean": factor.mean[:, others]} | spread
    fewer = dataclasses.replace(factor, **{k: np.ascontiguousarray(x) for k, x in fields.items()})
    curves = tuple(other for other in warp.curves if other is not curve)
    rest = Warp(warp.columns[warp.columns != cell], curves)
    return with_classes(mixture, cell, priors, np.array([zeros, 1 - zeros]), fewer, rest)
