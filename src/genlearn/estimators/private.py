"""The estimator with a guarantee of differential privacy."""

import re
from typing import Any, ClassVar, Self

from genlearn.core.options import require_choice
from genlearn.estimators.automatic import AutoClassifier, AutoRegressor, predictor_of
from genlearn.estimators.base import ATTRIBUTES
from genlearn.estimators.density import DensityEstimator, MeanScore
from genlearn.model.private.account import Account
from genlearn.model.private.conditional import conditional
from genlearn.model.private.mixture import PrivateMixture
from genlearn.table.frames import Backend, backend_of


def _public_backend(X: Any) -> Backend:
    """Without the types that list their levels, which are mostly those of the rows."""
    backend = backend_of(X)
    if backend.types is None:
        return backend
    types = {
        name: None if re.search("(?i)categor|enum", str(dtype)) else dtype
        for name, dtype in backend.types.items()
    }
    return Backend(backend.library, types)


class PrivateDensity(MeanScore, DensityEstimator):
    """A model of a whole table under (epsilon, delta)-differential privacy.

    Adding or removing one person's rows changes the probability of any outcome by at most the
    factor exp(epsilon), plus delta. That covers the model, its file, its messages and all its rows
    and answers. Column names and types are taken as public. Each fit spends the budget anew, and
    its noise, from OpenDP, has no seed. It needs the extra ``private``.

    Parameters
    ----------
    epsilon, delta : float
        The budget. Smaller is more private, and delta should be far below one over the people.
    domain : mapping, optional
        Public knowledge by column: a list of levels, or ``(low, high)``. What is not stated is
        learnt from the budget. Never take it from the rows.
    group : name, position or False, optional
        The key of people who have several rows, or False if each row is another person. By
        default a fit is refused where a column seems to be such a key.
    max_rows : int
        With a group, the most rows that count of one person. The noise grows in proportion.
    target : name or position, optional
        A column whose relations to the others get more of the budget.

    Attributes
    ----------
    spent_ : table
        A row for each run of a mechanism, with its `step`, `columns`, `share` of the budget, cost
        in `rho` and `delta`, and the scale of its `noise`.

    Examples
    --------
    >>> table = {"smoker": ["yes", "no", "no", "no"] * 2000, "age": [30, 45, 52, 67] * 2000}
    >>> private = PrivateDensity(epsilon=1.0, domain={"age": (18, 99)}).fit(table)
    >>> private.sample(1000, rng=0).shape
    (1000, 2)
    >>> round(private.spent_["share"].sum(), 6)
    1.0
    """

    _parts = (PrivateMixture, Account)
    _attributes: ClassVar[dict[str, str]] = ATTRIBUTES

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-9,
        domain: Any = None,
        group: Any = None,
        max_rows: int = 5,
        target: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.epsilon, self.delta, self.domain = epsilon, delta, domain
        self.group, self.max_rows, self.target = group, max_rows, target
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic, tags.input_tags.string = True, True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit p(x) to a raw table, a file or a scan. `y` is ignored."""
        try:
            from genlearn.model.private.fitting import fit_private
        except ModuleNotFoundError as error:
            text = 'PrivateDensity needs the private extra: in a clone, pip install ".[private]"'
            raise ModuleNotFoundError(text, name=error.name) from None
        backend = _public_backend(X)
        options = self.epsilon, self.delta, backend.by_position(self.domain), self.group
        self._adopt(fit_private(X, *options, self.max_rows, self.target))._backend = backend
        return self

    @property
    def spent_(self) -> Any:
        return self._fitted.part(Account).table(self._backend.library)

    def conditional(self, column: str | int) -> AutoClassifier | AutoRegressor:
        """A fitted classifier of a category, or regressor of a number, given all other columns.

        It costs no more of the budget. Fitting it again would give a model that is not private.
        """
        (key,) = self._backend.by_position({column: None})
        return predictor_of(conditional(self._fitted, key), self._backend, n_threads=self.n_threads)

    def sample(
        self, n: int = 1, given: Any = None, bounds: Any = None, empty: bool = True, rng: Any = None
    ) -> Any:
        """A table of `n` new rows, with the options of `AutoDensity.sample`. It costs no budget."""
        require_choice("empty", empty, (True, False))
        return self._drawn(n, given=given, bounds=bounds, empty=bool(empty), rng=rng)[0]
