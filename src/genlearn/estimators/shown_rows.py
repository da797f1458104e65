"""A fitted model beside some rows, from which its plots and its report are made."""

from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, Seed, ratio
from genlearn.io.sources.sparse import SparseTable
from genlearn.io.tables import open_table
from genlearn.model.queries.costs import opened_once, schema_with_costs
from genlearn.model.queries.description import protected
from genlearn.model.queries.quality import beside_truth, forecasts, grouping_of, truth_beside
from genlearn.model.queries.sampling import has_labels
from genlearn.table.frames import Table, is_scan, is_sparse, refuse_dask, take_rows
from genlearn.table.schema import input_columns, locate

# More rows than this change no plot visibly.
MOST_ROWS = 20_000
_GRID = 50


def opened(estimator: Any, X: Any, rng: np.random.Generator) -> tuple[Table, int]:
    """The table, or a sample if it is on disk, and its whole number of rows."""
    refuse_dask(X, "A plot", "X")
    if is_sparse(X):
        return SparseTable(X, estimator.n_threads), X.shape[0]
    if is_scan(X):
        return open_table(X.sample(MOST_ROWS, rng)), estimator._rows(X).n
    schema, loss = estimator._fitted.schema, estimator._fitted.loss
    if loss and loss.by_row and is_scan(X := opened_once(X)):
        schema = schema_with_costs(schema, loss, X.columns)
    table = open_table(X, schema)
    return table, table.n_rows


class ShownRows:
    """`features` are at most `MOST_ROWS` of the `n_given` rows of `table`, drawn at random.

    Without `y`, the labels are the table's column of the target's name. If there are none at all,
    `y` is None and `truth` has only weights. Figures that are `for_sharing` get the numbers of a
    protected model only within its ranges.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, weights: Any, rng: Seed = 0, for_sharing: bool = False
    ) -> None:
        self.estimator, self.model = estimator, estimator._fitted
        self.is_masked = for_sharing and protected(self.model)["masked"]
        rng, target = np.random.default_rng(rng), self.model.target
        table, self.n_given = opened(estimator, X, rng)
        if y is None and target and locate([target.name], table.names or ()) != [None]:
            y = target.name
        self.y = y if target else None
        labels = np.full(table.n_rows, np.nan) if self.y is None else y
        whole: Any = truth_beside(self.model, table, labels, weights)
        rows = np.flatnonzero(whole.weights)
        if not len(rows):
            raise ValueError("The table has no rows, or none with a weight above zero.")
        self.n_given -= table.n_rows - len(rows)
        if len(rows) > MOST_ROWS:
            rows = np.sort(rng.choice(rows, MOST_ROWS, replace=False))
        self.features = take_rows(
            table, rows, input_columns(self.model.schema, table, self.y, weights)
        )
        self.truth, self.table, self.weights, self.kept = whole.take(rows), table, weights, rows
        self.n, self.sparse = len(rows), is_sparse(X)

    @property
    def target_name(self) -> str:
        return self.model.target.name if self.model.target else ""

    @cached_property
    def _cells(self) -> Floats:
        width = len(self.model.schema.widths)
        return np.asarray(self.estimator._rows(self.features).collect(lambda cells: cells, width))

    def values(self, cell: int) -> Floats:
        if self.sparse:
            # Only columns of presence are looked at one by one.
            return np.asarray(self.features[:, [cell]].toarray()[:, 0] > 0, dtype=np.float64)
        cells, survey = self._cells[:, cell], self.model.survey
        is_cut = self.is_masked and not self.model.schema.widths[cell]
        return np.clip(cells, survey.low[cell], survey.high[cell]) if is_cut else cells

    def as_points(self, values: Floats, low: Any, high: Any) -> Floats:
        """Numbers of that range that are to be drawn one by one, and so on a grid if masked."""
        if not self.is_masked:
            return values
        steps = np.rint(ratio(np.clip(values, low, high) - low, (high - low) / _GRID))
        return np.where(np.isnan(values), values, low + steps * (high - low) / _GRID)

    def cells_as_points(self, cells: Floats) -> Floats:
        survey, numbers = self.model.survey, self.model.schema.widths == 0
        varied, shown = numbers & (survey.low < survey.high), cells.copy()
        shown[:, varied] = self.as_points(cells[:, varied], survey.low[varied], survey.high[varied])
        return shown

    def totals(self, cells: Ints) -> Floats:
        """Each group's sum of these columns of counts."""
        counts = self.features[:, cells] if self.sparse else np.fmax(self._cells[:, cells], 0)
        return np.asarray((counts.T @ self.memberships).T)

    @cached_property
    def memberships(self) -> Floats:
        """Each row's weight in each class or cluster: by its label, or else by its posterior."""
        if not has_labels(self.model):
            return np.asarray(self.truth.weights[:, None])
        if self.y is None:
            shares = self.estimator.predict_proba(self.features)
        else:
            classes = self.model.classes
            shares = self.truth.among(classes)[:, None] == np.arange(len(classes))
        return np.asarray(shares * self.truth.weights[:, None])

    @cached_property
    def trained_on(self) -> bool:
        """Whether these seem to be the training rows: as many, and alike in all that is recorded.

        A model holds no rows, so a part of them cannot be told from new ones.
        """
        survey, mass = self.model.survey, self.model.training.mass
        if self.n_given != survey.n_rows:
            return False
        if self.y is not None and self.model.classes and self.n == self.n_given:
            found = self.memberships.sum(axis=0)
            # Unequal totals show only that the weights differ from those of the fit.
            if np.isclose(found.sum(), mass.sum()) and not np.allclose(found, mass):
                return False
        # A protected survey does not have the real extremes.
        if self.sparse or protected(self.model)["masked"]:
            return True
        known = np.isfinite(survey.low)
        ends = np.array([survey.low, -survey.high])[:, known]
        inward = (
            np.array([np.fmin.reduce(self._cells), -np.fmax.reduce(self._cells)])[:, known] - ends
        )
        # A sample need not reach the extremes, and a copy in single precision only nearly does.
        gaps = abs(inward) if self.n == self.n_given else -inward
        return not (gaps > 1e-6 * abs(ends)).any()

    @property
    def unweighted(self) -> bool:
        """Whether the fit had weights that these rows lack."""
        n, total = self.model.survey.n_rows, self.model.training.mass.sum()
        labelled = self.model.target is None or self.truth.labelled.all()
        return bool(labelled and (self.truth.weights == 1).all() and not np.isclose(n, total))

    @property
    def basis(self) -> str:
        return "on the training rows" if self.trained_on else "on the rows given"

    def predictions(self) -> Any:
        """Those of the model as it is."""
        lines = forecasts(self.estimator._rows(self.features))
        columns = input_columns(self.model.schema, self.table, self.y, self.weights)
        grouping = grouping_of(self.model, self.table, columns)
        groups = grouping.codes(self.table) if grouping else None
        predictions = beside_truth(self.model, lines, self.truth, self.table, self.kept, groups)
        predictions.quality.checked()
        return predictions
