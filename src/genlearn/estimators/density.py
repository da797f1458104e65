"""What every estimator with a density can do."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from genlearn.core import Floats
from genlearn.core.messages import require_choice
from genlearn.estimators.on_dask import rowwise
from genlearn.estimators.summarizing import Summarizing
from genlearn.queries import anomalies, decisions, imputation, sampling

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class DensityEstimator(Summarizing):
    """The methods that need a density and no classes."""

    @rowwise
    def score_samples(self, X: Any) -> Floats:
        """log p(x) of each row's observed cells."""
        return decisions.log_density(self._rows(X))

    def sample(
        self, n: int = 1, *, given: Any = None, bounds: Any = None, rng: Any = None
    ) -> tuple[Any, NDArray[Any]]:
        """`n` new rows, and their classes or components. They carry no guarantee of privacy.

        Parameters
        ----------
        given : mapping, optional
            Conditions by column, the target included: a value, a range ``(low, high)`` or a list
            of levels. Ranges include their ends, and None leaves one open.
        bounds : mapping, optional
            ``(low, high)`` by column, in place of the limits that the training rows suggest.
        rng : int or numpy.random.Generator, optional
        """
        return sampling.sample(
            self._fitted,
            n,
            given=given,
            bounds=bounds,
            rng=rng,
            backend=getattr(self, "_backend", "polars"),
            n_threads=self.n_threads,
        )

    def impute(self, X: Any, y: Any = None, *, draws: int | None = None, rng: Any = None) -> Any:
        """`X` with each empty cell's conditional mean, or for a category its mode, filled in.

        Parameters
        ----------
        y : values or the name of a column, optional
            The classes, which may be empty where they are unknown.
        draws : int, optional
            Return a list of so many tables, each completed by a draw: multiple imputation.
        rng : int or numpy.random.Generator, optional
        """
        return imputation.impute(self._rows(X), y, draws=draws, rng=rng)

    @rowwise
    def anomaly_scores(self, X: Any) -> Floats:
        """The share of the model's own rows that are likelier, with the same cells empty."""
        return anomalies.anomaly_scores(self._rows(X))

    def anomaly_blame(self, X: Any) -> Any:
        """A table of how odd each cell is, given the rest of its row. The largest is to blame.

        A figure is -log p(cell | other cells) less its usual value: about 0 for an ordinary cell,
        and 4 for a normal one that is three standard deviations out.
        """
        return anomalies.blame_table(self._rows(X))

    def plot(
        self,
        X: Any = None,
        y: Any = None,
        *,
        panel: str = "density",
        column: Any = None,
        sample_weight: Any = None,
    ) -> "Figure":
        """One of the plots of `report`, as a Matplotlib figure.

        Parameters
        ----------
        X, y, sample_weight : optional
            Rows as for `fit`. They are scored as they are, so judge quality on held-out ones.
        panel : "density", "confusion", "reliability" or "referral"
            "density" is each column's fitted density by class, over the rows if there are any.
            The others are a classifier's, and need labelled rows.
        column : name, position or a list of those, optional
            Whose density. By default, the twelve that tell the classes apart best.
        """
        from genlearn.estimators.figures import QUALITY_PANELS, ColumnFigures, quality_figure
        from genlearn.estimators.shown_rows import Examination

        model = self._fitted
        require_choice("panel", panel, ["density", *(QUALITY_PANELS if model.target else ())])
        rows = None if X is None else Examination(self, X, y, sample_weight)
        if panel == "density":
            return ColumnFigures(model, rows).named(column)
        if rows is None or rows.y is None:
            raise ValueError(f"The {panel} panel needs rows and their labels: pass X and y.")
        return quality_figure(rows.predictions(), panel, rows.basis)
