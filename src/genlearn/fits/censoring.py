"""Values that are known only to lie between two bounds."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.messages import show
from genlearn.distributions import BINARY
from genlearn.table.frames import as_column
from genlearn.table.raw import Labels, Raw


def as_numbers(values: Any, name: str) -> tuple[Floats, str | None]:
    """A column as floats with NaN for empty cells, and its own name. `name` is for errors."""
    raw, column_name = as_column(values, name)
    return raw_numbers(raw, f"Column {show(column_name)}" if column_name else name), column_name


def raw_numbers(raw: Raw, subject: str) -> Floats:
    if not isinstance(raw, Labels):
        return raw.floats()
    texts = [level for level in raw.used()[0] if not isinstance(level, int | float)]
    if texts:
        word = next((text for text in texts if not str(text).lstrip("+-")[:1].isdigit()), texts[0])
        raise ValueError(
            f"{subject} must hold numbers, but holds {show(word)}. "
            'Correct or empty such cells; only the family "categorical" takes text.'
        )
    levels = [level if isinstance(level, int | float) else None for level in raw.levels]
    return np.array([*levels, None], dtype=np.float64).take(raw.codes)


def as_bound(given: Any, name: str) -> Floats:
    """A column as floats, or with no axis a single number that holds for all rows."""
    if given is None or np.isscalar(given) or getattr(given, "ndim", 1) == 0:
        return as_numbers(np.array([given]), name)[0].reshape(())
    return as_numbers(given, name)[0]


def require_length(name: str, values: Any, n: int) -> None:
    if len(values) != n:
        raise ValueError(f"{name} has {len(values)} values for {n} rows. Give one for each row.")


@dataclass(frozen=True, eq=False)
class Censored:
    """Each value lies above `lower`, and at or below `upper`.

    Where the two are equal it was observed exactly. An infinite or empty bound is no bound. One of
    the two may be a single number, or None, for all rows.

    Parameters
    ----------
    lower, upper : arrays
    name : str, optional
        What messages and plots call the values.

    Attributes
    ----------
    lower, upper : arrays
        With infinities where there is no bound.

    Examples
    --------
    >>> print(Censored.right([5, 8], observed=[True, False]).upper)
    [ 5. inf]
    """

    lower: Floats
    upper: Floats
    name: str | None = field(default=None, kw_only=True)

    if TYPE_CHECKING:
        # The bounds come in as any column, and are kept as arrays.
        def __init__(self, lower: Any, upper: Any, *, name: str | None = None) -> None: ...

    def __post_init__(self) -> None:
        lower, upper = as_bound(self.lower, "lower"), as_bound(self.upper, "upper")
        if lower.ndim and upper.ndim:
            require_length("upper", upper, len(lower))
        lower, upper = np.broadcast_arrays(*np.atleast_1d(lower, upper))
        lower = np.where(np.isnan(lower), -np.inf, lower)
        upper = np.where(np.isnan(upper), np.inf, upper)
        wrong = np.flatnonzero((lower > upper) | np.isposinf(lower) | np.isneginf(upper))
        if wrong.size:
            raise ValueError(
                f"No number lies between the lower bound {show(lower[wrong[0]])} and the upper "
                f"bound {show(upper[wrong[0]])} of row {wrong[0]}, counting from 0. Correct them."
            )
        object.__setattr__(self, "lower", lower)
        object.__setattr__(self, "upper", upper)

    def __len__(self) -> int:
        return len(self.lower)

    @classmethod
    def right(cls, times: Any, observed: Any) -> Self:
        """Lifetimes: where `observed` is false, the event came some time after `times`."""
        values, exact, name = _flagged(times, observed)
        return cls(values, np.where(exact, values, np.inf), name=name)

    @classmethod
    def left(cls, values: Any, observed: Any) -> Self:
        """Measurements: where `observed` is false, `values` is a limit that was not exceeded."""
        numbers, exact, name = _flagged(values, observed)
        return cls(np.where(exact, numbers, -np.inf), numbers, name=name)


def _flagged(values: Any, observed: Any) -> tuple[Floats, Any, str | None]:
    numbers, name = as_numbers(values, "The values")
    raw, _ = as_column(observed, "observed")
    require_length("observed", raw, len(numbers))
    if isinstance(raw, Labels):
        meanings = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
        cells = np.array([*raw.levels, None], dtype=object)
        flags = np.array([meanings.get(str(cell).lower(), np.nan) for cell in cells])[raw.codes]
        cells = cells[raw.codes]
    else:
        cells = flags = raw.floats()
    wrong = np.flatnonzero(~BINARY.contains(flags) & ~np.isnan(numbers))
    if wrong.size:
        raise ValueError(
            "observed must be true or 1 for an exact value and false or 0 for a censored one, but "
            f"row {wrong[0]}, counting from 0, has {show(cells[wrong[0]])}. Recode it."
        )
    return numbers, flags == 1, name


def from_scipy_data(data: Any, *, by_row: bool) -> Censored:
    """The values of a `scipy.stats.CensoredData`. `by_row` says that other columns go with them."""
    # SciPy offers no public way to the values, and sorts them by kind.
    exact, left, right, (low, high) = data._uncensored, data._left, data._right, data._interval.T
    if by_row and sum(len(kind) > 0 for kind in (exact, left, right, low)) > 1:
        raise ValueError(
            "SciPy's CensoredData forgets the order of its rows, so weights, covariates and bounds "
            "cannot be matched to them. Give the values as gl.Censored."
        )
    lower = np.concatenate([exact, np.full(len(left), -np.inf), right, low])
    return Censored(lower, np.concatenate([exact, left, np.full(len(right), np.inf), high]))
