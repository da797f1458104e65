"""The arguments of a fit, with names and formulas looked up in its `data`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from genlearn.core.messages import show
from genlearn.core.options import option_name
from genlearn.fits.censoring import Censored, as_bound, as_numbers, is_event, shared_index
from genlearn.fits.covariates import Covariate
from genlearn.io.tables import open_table
from genlearn.table.design import numbers_of
from genlearn.table.formulas import Expression, Formula
from genlearn.table.frames import as_column, take_rows
from genlearn.table.schema import find_column


class _Data:
    """A table, and the names of its columns that arguments have `taken`."""

    def __init__(self, data: Any) -> None:
        self.table = None if data is None else open_table(data)
        self.names = [] if self.table is None else [*map(self.table.name, range(self.table.width))]
        self.taken: list[str] = []

    def _place(self, name: str) -> int:
        if self.table is None:
            raise ValueError(f"{show(name)} names columns, so give their table as data.")
        return find_column(name, self.names)

    def column(self, given: Any) -> Any:
        """The column that a string names. Anything else stands for itself."""
        if not isinstance(given, str):
            return given
        place = self._place(given)
        assert self.table is not None
        self.taken.append(self.names[place])
        if self.table.backend == "numpy":
            return self.table.native[:, place]
        return take_rows(self.table, np.arange(self.table.n_rows), [place])

    def is_named_by(self, given: Any) -> bool:
        """A list of text with an entry for each row is a column, unless all entries are names."""
        if not (isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)):
            return isinstance(given, str)
        return self.table is None or len(given) != self.table.n_rows or set(given) <= {*self.names}

    def covariates(self, names: Any) -> tuple[Covariate, ...]:
        places = list(dict.fromkeys(map(self._place, names)))
        table: Any = self.table
        return tuple(Covariate.of(self.names[j], table.column(j)) for j in places)

    def formula(self, text: str) -> Formula:
        if self.table is None:
            self._place(text)
        return Formula.parse(text, self.names, self.taken)

    def response(self, node: Expression, label: str) -> Any:
        import polars as pl

        if node.operation == "column":
            return self.column(node.value)
        columns = self.covariates(node.columns())
        cells, levels = {c.name: c.values for c in columns}, {c.name: c.levels for c in columns}
        return pl.Series(label, numbers_of(node, label, cells, levels))


def is_formula(x: Any, names: Any = ()) -> bool:
    return isinstance(x, str) and "~" in x and x not in names


@dataclass
class Arguments:
    """Columns as the user's library holds them. `Observations.read` checks them.

    `named_covariates` are those that came from `data`, by parameter, and `formulas` say how some of
    them enter. `sampled` says that the weights are sampling weights.
    """

    x: Any
    weights: Any = None
    sampled: bool = False
    fixed: Any = None
    truncation: Any = None
    covariates: Any = None
    exposure: Any = None
    cluster: Any = None
    named_covariates: dict[str | None, tuple[Covariate, ...]] = field(default_factory=dict)
    formulas: dict[str | None, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        x: Any,
        *,
        data: Any = None,
        observed: Any = None,
        event: Any = None,
        sampling_weights: Any = None,
        **options: Any,
    ) -> Self:
        """`options` are fields, which may still name columns."""
        shared_index(
            data=data, x=x, observed=observed, sampling_weights=sampling_weights, **options
        )
        given, table = cls(x, sampled=sampling_weights is not None, **options), _Data(data)
        if given.sampled and given.weights is not None:
            raise ValueError("Give weights, which are frequencies, or sampling_weights: not both.")
        given.weights = table.column(sampling_weights if given.sampled else given.weights)
        given.exposure, given.cluster = table.column(given.exposure), table.column(given.cluster)
        if isinstance(given.truncation, tuple | list):
            given.truncation = tuple(map(table.column, given.truncation))
        if isinstance(given.fixed, Mapping) and "trials" in given.fixed:
            given.fixed = {**given.fixed, "trials": table.column(given.fixed["trials"])}
        observed = table.column(observed)
        if is_formula(x, table.names):
            observed = given._take_formula(table, x, observed)
        elif data is not None or observed is not None:
            given.x = table.column(x)
        if observed is not None:
            given.x = Censored.right(given.x, observed, event)
        elif event is not None:
            import polars as pl

            if isinstance(given.x, Censored):
                raise ValueError(
                    "These bounds already say which values are exact. "
                    f"Leave out {option_name('event')}."
                )
            raw, name = as_column(given.x, "x")
            given.x = pl.Series(name, is_event(raw, event))
        if data is not None:
            given._take_covariates(table)
        return given

    def _take_formula(self, table: _Data, text: str, observed: Any) -> Any:
        """Returns the column that says which values are exact, if there is one."""
        formula, label = table.formula(text), text.partition("~")[0].strip()
        if not formula.responses:
            raise ValueError(f'The formula {show(text)} has no response. Write it as "y ~ x".')
        self.x, *others = (table.response(node, label) for node in formula.responses)
        self._add_terms(table, None, formula)
        if formula.pairing == "cbind":
            trials = as_numbers(self.x, label)[0] + as_numbers(others[0], label)[0]
            self.fixed = {**(self.fixed or {}), "trials": trials}
        elif formula.pairing and observed is not None:
            raise ValueError("The formula already says which values are exact. Leave out observed.")
        return others[0] if formula.pairing == "Surv" else observed

    def _add_terms(self, table: _Data, parameter: str | None, formula: Formula) -> None:
        if formula.columns:
            self.named_covariates[parameter] = table.covariates(formula.columns)
            self.formulas[parameter] = "~" + formula.text.partition("~")[2]
        elif not formula.intercept:
            raise ValueError("The formula has no terms. To hold a parameter at a value, fix it.")

    def _take_covariates(self, table: _Data) -> None:
        given, self.covariates = self.covariates, None
        groups = given if isinstance(given, Mapping) else {None: given}
        if None in groups and given is not None and None in self.formulas:
            raise ValueError(
                "Beside a formula, covariates must go by parameter, as in {'shape': '~ sex'}."
            )
        for parameter, value in groups.items():
            if not table.is_named_by(value):
                self.covariates = (
                    value if parameter is None else {**(self.covariates or {}), parameter: value}
                )
            elif is_formula(value, table.names):
                self._add_terms(table, parameter, table.formula(value))
            elif value:
                names = [value] if isinstance(value, str) else value
                self.named_covariates[parameter] = table.covariates(names)

    def spread_trials(self) -> None:
        """Trials that differ by row are one trial, times an exposure."""
        if not isinstance(self.fixed, Mapping) or self.fixed.get("trials") is None:
            return
        trials = as_bound(self.fixed["trials"], "trials")
        if trials.ndim and self.exposure is not None:
            raise ValueError("Give trials for each row, or an exposure: not both.")
        if trials.ndim:
            self.exposure, self.fixed = trials, {**self.fixed, "trials": 1}
