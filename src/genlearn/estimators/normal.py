"""What the estimators of normal components show of them."""

from typing import Any

from genlearn.core import Floats
from genlearn.estimators.density import DensityEstimator
from genlearn.queries import geometry
from genlearn.queries.clusters import bic_table_of
from genlearn.queries.description import form_of
from genlearn.tables.decoding import Values, named_table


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
