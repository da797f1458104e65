"""What a user passes to `fit`, checked and turned into a sample for one family."""

import dataclasses
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.core.messages import count_of, show, show_all
from genlearn.core.records import record
from genlearn.distributions import UNIT_INTERVAL, Domain, Univariate
from genlearn.distributions.likelihood.sample import Sample
from genlearn.fits.arguments import Arguments
from genlearn.fits.censoring import (
    Censored,
    as_bound,
    as_numbers,
    from_scipy_data,
    raw_numbers,
    require_length,
)
from genlearn.fits.covariates import Covariate, read_covariates
from genlearn.io.sources.memory import as_weights
from genlearn.io.tables import open_table
from genlearn.table.frames import as_column, is_loaded
from genlearn.table.raw import as_labels


def read_weights(weights: Any, n: int) -> Floats | None:
    if weights is None:
        return None
    values = as_weights(as_column(weights, "weights")[0])
    require_length("weights", values, n)
    if n and not values.any():
        raise ValueError("All weights are zero, which leaves nothing to fit.")
    return values


def read_rows(x: Any, weights: Any) -> tuple[Floats, Floats, tuple[str, ...]]:
    """The rows of a table of numbers that have any weight, those weights and the columns' names."""
    table = open_table(x)
    if not table.n_rows or not table.width:
        raise ValueError("The table has no values to fit.")
    names = tuple(map(table.name, range(table.width)))
    columns = [raw_numbers(table.column(j), f"Column {show(name)}") for j, name in enumerate(names)]
    given = read_weights(weights, table.n_rows)
    frequencies = np.ones(table.n_rows) if given is None else given
    rows = np.column_stack(columns)[frequencies > 0]
    infinite = np.argwhere(np.isinf(rows))
    if len(infinite):
        name, value = names[infinite[0, 1]], rows[tuple(infinite[0])]
        raise ValueError(f"Column {show(name)} holds {value}. Correct or empty such cells.")
    return rows, frequencies[frequencies > 0], names


def _read_truncation(truncation: Any, n: int) -> tuple[Floats, Floats]:
    if not isinstance(truncation, tuple | list | np.ndarray) or len(truncation) != 2:
        raise ValueError(
            f"truncation must be a pair (low, high), "
            f"with None for no bound, not {show(truncation)}."
        )
    bounds = []
    for given, absent in zip(truncation, (-np.inf, np.inf), strict=True):
        bound = as_bound(given, "truncation")
        if bound.ndim:
            require_length("truncation", bound, n)
        bounds.append(np.where(np.isnan(bound), absent, bound).reshape(-1))
    return bounds[0], bounds[1]


def _read_exposure(exposure: Any, n: int) -> Floats | None:
    if exposure is None:
        return None
    values = as_bound(exposure, "exposure")
    if values.ndim:
        require_length("exposure", values, n)
    values = np.array(np.broadcast_to(values, n))
    if (rows := np.flatnonzero((values < 0) | np.isinf(values))).size:
        raise ValueError(
            f"exposure must be finite and not negative, but row {rows[0]}, counting from 0, has "
            f"{show(values[rows[0]])}. Correct it."
        )
    return values


def _read_clusters(cluster: Any, n: int) -> Floats | None:
    if cluster is None:
        return None
    labels = as_labels(as_column(cluster, "cluster")[0])
    require_length("cluster", labels, n)
    return Covariate.of("cluster", labels).values


SAMPLED = "The weights are sampling weights, or are taken for such since they are not whole."


def are_fractional(weights: Floats) -> bool:
    return bool((abs(weights - weights.round()) > 1e-9 * weights).any())


def effective_scale(weights: Floats) -> float:
    """The factor that makes weights add up to Kish's effective number of rows."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares) / weights.sum())


@record(
    "observations",
    x="n nan inf",
    upper="n inf",
    weights="n >=0",
    low="lows inf",
    high="highs inf",
    exposure="n nan",
    cluster="n nan",
)
@dataclass(frozen=True, eq=False)
class Observations:
    """One column as it was given. `upper` is None unless it is censored.

    `low` and `high` are its truncation, which includes both; each has one entry or one a row.
    `covariates` go by parameter, with None for the family's usual one, and so do the `formulas`
    that some of them enter by. Weights are frequencies, unless they are `sampled`: then only their
    ratios bear on errors. `cluster` has the code of each row's group.
    """

    x: Floats
    upper: Floats | None
    weights: Floats | None
    low: Floats
    high: Floats
    name: str | None
    covariates: dict[str | None, tuple[Covariate, ...]] = field(default_factory=dict)
    exposure: Floats | None = None
    formulas: dict[str | None, str] = field(default_factory=dict)
    cluster: Floats | None = None
    sampled: bool = False

    @classmethod
    def read(cls, given: Arguments, parameters: Collection[str] = ()) -> Self:
        """`parameters` are the names that a mapping of covariates may go by."""
        x, truncation = given.x, (None, None) if given.truncation is None else given.truncation
        if is_loaded("scipy.stats", "CensoredData", x):
            bounds = truncation if isinstance(truncation, tuple | list) else ()
            by_row = any(map(np.ndim, (given.weights, given.exposure, given.cluster, *bounds)))
            x = from_scipy_data(x, by_row=by_row or given.covariates is not None)
        if isinstance(x, Censored):
            values, upper, name = x.lower, x.upper, x.name
        else:
            (values, name), upper = as_numbers(x, "x"), None
        n = len(values)
        # Errors and intervals are worked out later, when the caller's arrays may have changed.
        weights = None if given.weights is None else np.array(read_weights(given.weights, n))
        columns = read_covariates(given.covariates, n, parameters) | given.named_covariates
        for column in itertools.chain(*given.named_covariates.values()):
            require_length(f"The covariate {show(column.name)}", column.values, n)
        amounts, clusters = _read_exposure(given.exposure, n), _read_clusters(given.cluster, n)
        rows = values.copy(), upper, weights, *_read_truncation(truncation, n)
        found = cls(*rows, name, columns, amounts, given.formulas, clusters)
        if (
            amounts is not None
            and (wrong := np.flatnonzero((amounts == 0) & (values > 0) & found._valued)).size
        ):
            raise ValueError(
                f"{found.subject} has the count {values[wrong[0]]:g} at an exposure of 0 in row "
                f"{wrong[0]}, counting from 0. Correct it, or leave the row out."
            )
        if not found.counted.any():
            reasons = found.notes() if found.conditional else []
            raise ValueError(" ".join([f"{found.subject} has no values to fit.", *reasons]))
        if weights is not None and (given.sampled or are_fractional(weights)):
            weights = weights * (effective_scale(weights[found.counted]) if given.sampled else 1)
            found = dataclasses.replace(found, weights=weights, sampled=True)
        if found.robust and found.n_units < 2:
            raise ValueError("Errors under clusters or sampling weights need two or more of them.")
        return found

    @property
    def robust(self) -> bool:
        """Whether standard errors must come from the sandwich."""
        return self.sampled or self.cluster is not None

    @property
    def n_units(self) -> int:
        """The clusters, or else the rows."""
        if self.cluster is None:
            return int(self.counted.sum())
        return len(np.unique(self.cluster[self.counted]))

    @property
    def subject(self) -> str:
        return f"Column {show(self.name)}" if self.name else "The column"

    @cached_property
    def _weighed(self) -> Bools:
        return np.ones(len(self.x), dtype=bool) if self.weights is None else self.weights > 0

    @property
    def conditional(self) -> bool:
        """Whether each row has a distribution of its own."""
        return bool(self.covariates) or self.exposure is not None

    @cached_property
    def _lacking(self) -> dict[str, Bools]:
        """The rows that each covariate, and the exposure, leave without a distribution."""
        lacking = {
            c.name: np.isnan(c.values) for covariate in self.covariates.values() for c in covariate
        }
        if self.cluster is not None:
            lacking["cluster"] = np.isnan(self.cluster)
        return lacking if self.exposure is None else lacking | {"exposure": ~(self.exposure > 0)}

    @cached_property
    def counted(self) -> Bools:
        """The rows that have weight and say anything."""
        return np.asarray(self._valued & ~np.any([*self._lacking.values()], axis=0))

    @cached_property
    def _valued(self) -> Bools:
        if self.upper is None:
            return self._weighed & ~np.isnan(self.x)
        return self._weighed & (np.isfinite(self.x) | np.isfinite(self.upper))

    @property
    def truncated(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def notes(self) -> list[str]:
        missing = int(np.count_nonzero(self._weighed) - np.count_nonzero(self._valued))
        notes = [f"The fit leaves out {count_of(missing, 'empty cell')}."] if missing else []
        if lacking := [name for name, rows in self._lacking.items() if (rows & self._valued).any()]:
            rows = count_of(int(np.count_nonzero(self._valued & ~self.counted)), "row")
            zero = (
                ", or an exposure of 0" if self.exposure is not None and 0 in self.exposure else ""
            )
            notes.append(
                f"The fit leaves out {rows} with an empty cell in {show_all(lacking)}{zero}."
            )
        if self.sampled:
            notes.append(SAMPLED)
        if self.cluster is not None:
            notes.append(f"Errors are robust to dependence within {self.n_units:,} clusters.")
        return notes

    def refuse(self, wrong: Bools, rule: str, remedy: str) -> None:
        rows = np.flatnonzero(wrong & self.counted)
        if rows.size:
            row = rows[0]
            value = show(self.x[row])
            if self.upper is not None and self.upper[row] != self.x[row]:
                value = f"{value} to {show(self.upper[row])}"
            raise ValueError(
                f"{self.subject}: {rule}, but {count_of(rows.size, 'value')} "
                f"{'does' if rows.size == 1 else 'do'} not, such as {value} in row {row}, counting "
                f"from 0. {remedy}"
            )

    def outside(self, support: Domain) -> Bools:
        """The counted rows that are impossible on `support`."""
        outside = ~support.contains(self.x)
        if self.upper is not None:
            below = self.upper < support.low if support.whole else self.upper <= support.low
            outside = np.where(self.x == self.upper, outside, below | (self.x >= support.high))
        return outside & self.counted

    def sample_for(
        self, family: type[Univariate], fixed: dict[str, Any], *, tally: bool = True
    ) -> Sample:
        support = family._support_given(fixed)
        verb = "lie" if support == UNIT_INTERVAL else "be"
        self.refuse(
            self.outside(support),
            f"for the {family.name} family, values must {verb} {support.description}",
            "Correct them, give them as gl.Censored, or choose another family.",
        )
        x, upper, floor, ceiling = self.x, self.upper, None, None
        if self.truncated:
            floor, ceiling = np.ceil(self.low) - 1 if support.whole else self.low, self.high
            floor = np.nextafter(floor, -np.inf) if family.has_atom else floor
            beyond = (x < self.low) | (x > ceiling)
            if upper is not None:
                beyond = np.where(x == upper, beyond, (upper <= floor) | (x >= ceiling))
                x, upper = np.maximum(x, floor), np.minimum(upper, ceiling)
            self.refuse(
                beyond | (floor >= ceiling),
                "values must lie within the truncation, from its low to its high bound",
                "Correct the bounds, or leave those rows out.",
            )
        if upper is not None and (x == upper)[self.counted].all():
            upper = None
        arrays = (x, self.weights, upper, floor, ceiling)
        sample = Sample(*(None if array is None else array[:, None] for array in arrays))  # type: ignore[arg-type]
        sample = sample if self.counted.all() else sample.rows(self.counted)
        tally = tally and not self.robust
        return sample.tallied() if tally and (support.whole or upper is not None) else sample
