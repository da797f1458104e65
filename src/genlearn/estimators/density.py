"""What every estimator with a density can do, and what those of normal components show of them."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from sklearn.base import DensityMixin

from genlearn.core.arrays import Floats
from genlearn.core.messages import warn
from genlearn.core.options import require_choice
from genlearn.estimators.base import FittedModel, as_fitted
from genlearn.estimators.on_dask import rowwise
from genlearn.model.queries import anomalies, clusters as geometry, decisions, imputation
from genlearn.model.queries.clusters import bic_table_of
from genlearn.model.queries.description import form_of
from genlearn.model.queries.parameters import Parameters, parameters
from genlearn.model.questions import asking, joint
from genlearn.model.questions.answers import ColumnDistribution
from genlearn.model.questions.dependence import Dependence, dependence
from genlearn.model.questions.estimate import Estimate
from genlearn.table.decoding import Values, named_table
from genlearn.table.frames import backend_of, is_sparse
from genlearn.table.schema import Reading

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _as_keys(columns: Any) -> dict[Any, None]:
    try:
        return dict.fromkeys(columns)
    except TypeError:
        raise ValueError("A column is given by one name or position.") from None


class DensityEstimator(FittedModel):
    """The methods that need a density and no classes."""

    @rowwise
    def _log_density(self, X: Any) -> Floats:
        return decisions.log_density(self._rows(X))

    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """log p(x) of each row's observed cells, or with its class log p(x, y).

        `y` is values or the name of a column. A row whose class is empty gets log p(x), and a
        model with no target ignores `y`.
        """
        if y is None or self._fitted.target is None:
            return self._log_density(X)
        return joint.log_joint(self._rows(X), y)

    def probability(self, event: Any, given: Any = None) -> Estimate:
        """The probability that a row meets all of `event`, among those that meet `given`.

        It is the share that `sample(given=given)` tends to. The float's `stderr` is 0 if it is
        exact, as for classical models, and else the error of the simulation.

        Parameters
        ----------
        event, given : mapping
            Conditions by column, the target included: a value, a range ``(low, high)``, a list of
            levels, or None for an empty cell. Ranges include their ends, and None leaves one open.
        """
        event, given = map(self._backend.by_position, (event, given))
        return asking.probability(self._fitted, event, given, self.n_threads)

    def distribution(self, column: Any, given: Any = None) -> ColumnDistribution:
        """A column's distribution, or the target's, under conditions as in `probability`.

        The result prints as a table, and has `mean`, `quantile(p)`, `cdf(x)`, `prob(x)` and
        `plot()`, or for categories `probabilities`.
        """
        (key,), given = map(self._backend.by_position, (_as_keys([column]), given))
        return asking.distribution(self._fitted, key, given, self.n_threads)

    def dependence(self, columns: Any = None) -> Any:
        """A table of the pairs of columns, or of those listed, with the strongest first.

        `information` is their mutual information under the model in nats, and `stderr` the error
        of its simulation. `strength` puts it on the scale of a correlation, from 0 to 1.
        """
        return self._dependence(columns).table(self._backend.library)

    def _dependence(self, columns: Any) -> Dependence:
        if columns is not None:
            listed = [columns] if isinstance(columns, str | int) else columns
            columns = list(self._backend.by_position(_as_keys(listed)))
        return dependence(self._fitted, columns, self.n_threads)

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
        return self._drawn(n, given=given, bounds=bounds, rng=rng)

    def impute(self, X: Any, y: Any = None, *, draws: int | None = None, rng: Any = None) -> Any:
        """`X` with each empty cell's conditional mean, or for a category its mode, filled in.

        Parameters
        ----------
        y : values or the name of a column, optional
            The classes, which may be empty where they are unknown.
        draws : int, optional
            Return a list of so many tables, each completed by a draw. The parameters stay fixed,
            so for valid intervals use `genlearn.impute`.
        rng : int or numpy.random.Generator, optional
        """
        return imputation.fill_rows(self._rows(X), y, draws=draws, rng=rng)

    @rowwise
    def anomaly_scores(self, X: Any) -> Floats:
        """The share of ordinary rows that are likelier, with as many cells empty.

        Those are held-out training rows for an automatic model, and else the model's own draws.
        A row that breaks a link, or holds an impossible value, scores high.
        """
        return anomalies.anomaly_scores(self._rows(X))

    def anomaly_blame(self, X: Any) -> Any:
        """A table of how odd each cell is, given the rest of its row. The largest is to blame.

        A figure is -log p(cell | other cells) less its usual value: about 0 for an ordinary cell,
        and 4 for a normal one that is three standard deviations out. An impossible value, or the
        cells of a broken link, come before all others.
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
        panel : "density", "dependence", "projection", "bic", "confusion", "reliability", "referral"
            "density" is each column's fitted density by class, over the rows if there are any.
            "dependence" is the strength of each pair of columns. "projection" has the classes or
            clusters in their best two directions, and "bic" what a mixture was chosen among. The
            others are a classifier's, and need labelled rows.
        column : name, position or a list of those, optional
            Whose density or dependence. By default, the twelve densities that tell the classes
            apart best.
        """
        from genlearn.estimators.figures import (
            OVERVIEWS,
            QUALITY_PANELS,
            ColumnFigures,
            quality_figure,
        )
        from genlearn.estimators.shown_rows import ShownRows
        from genlearn.model.questions.figures import dependence_figure

        model = self._fitted
        of_classes = QUALITY_PANELS if model.classes else ()
        require_choice("panel", panel, ["density", "dependence", *OVERVIEWS, *of_classes])
        if panel == "dependence":
            return dependence_figure(self._dependence(column))
        rows = None if X is None else ShownRows(self, X, y, sample_weight)
        if panel == "density":
            return ColumnFigures(model, rows).named(column)
        if panel in OVERVIEWS:
            return OVERVIEWS[panel](model, rows)
        if rows is None or rows.y is None:
            raise ValueError(f"The {panel} panel needs rows and their labels: pass X and y.")
        return quality_figure(rows.predictions(), panel, rows.basis)

    def _parameters(self, X: Any = None, y: Any = None, weights: Any = None) -> Parameters:
        model, options = self._fitted, as_fitted(self).get_params()
        found = parameters(model, options)
        if X is None or is_sparse(X) or not found.omissions:
            return found
        if model.target is not None and y is None:
            raise ValueError("The rows need their labels: give y, or the name of its column.")
        reading = Reading(flags=model.schema.flags, like=model.schema)
        with self._source(X, y if model.target else None, weights, reading) as source:
            return parameters(model, options, source)

    def summary(self, X: Any = None, y: Any = None, *, sample_weight: Any = None) -> Any:
        """A table of every parameter, with its standard error from the observed information.

        Its columns are class, component (for a mixture), column, parameter, estimate, stderr and
        note, which says why an error is absent or approximate. `AutoClassifier` lists its priors
        and what it chose.

        A model holds no rows. The errors of mixtures, of fits with unlabelled rows, and of full
        covariances with empty cells need them: pass what was passed to `fit`, or else those
        errors stay empty, with a warning.
        """
        found = self._parameters(X, y, sample_weight)
        if omissions := found.omissions:
            remedy = " Pass them, as in summary(X, y)." if X is None else ""
            warn(" ".join(omissions) + remedy)
        return found.table((self._backend if X is None else backend_of(X)).library)


class MeanScore(DensityMixin):
    """Makes an estimator a model of p(x) to scikit-learn."""

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, as in scikit-learn."""
        return float(self.score_samples(X).mean())


class NormalComponents(DensityEstimator):
    @property
    def means_(self) -> Floats:
        return geometry.means(self._fitted)

    @property
    def covariances_(self) -> Floats:
        return geometry.covariances(self._fitted)


class ChosenMixture(NormalComponents):
    @property
    def covariance_form_(self) -> str | None:
        return form_of(self._fitted)

    @property
    def bic_table_(self) -> Any:
        choice, library = bic_table_of(self._fitted), self._backend.library
        columns = {"components": Values(choice.sizes.copy())}
        for form, line in zip(choice.forms, choice.bic.T, strict=True):
            columns[form] = Values(line.copy())
        return named_table(columns, library)
