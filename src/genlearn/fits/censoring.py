"""Values that are known only to lie between two bounds."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.levels import positions
from genlearn.core.messages import show, suggest
from genlearn.core.options import setting
from genlearn.distributions import BINARY
from genlearn.table.frames import as_column, is_loaded
from genlearn.table.raw import Labels, Raw, as_labels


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
            'Correct or empty such cells. To fit labels, take the family "categorical", or '
            f'"bernoulli" with the label that counts as 1, as in {setting("event", word)}.'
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


def shared_index(**arguments: Any) -> Any:
    """The first pandas index among the arguments, once none has its labels in another order.

    Rows are matched by position, and pandas matches by label. Where the two differ, either may be
    meant: a frame that was made from shuffled rows has new labels in order.
    """
    found = [(name, index) for name, value in arguments.items() for index in _indexes(value)]
    for (name, index), (other, theirs) in itertools.combinations(found, 2):
        reordered = len(index) == len(theirs) and not index.equals(theirs)
        if reordered and index.isin(theirs).all() and theirs.isin(index).all():
            raise ValueError(
                f"The pandas indexes of {name} and {other} hold the same labels in another order. "
                "To match rows by label, take both from one table, or use .loc[other.index]. To "
                "match them by position, use .reset_index(drop=True) on both."
            )
    return found[0][1] if found else None


def _indexes(value: Any) -> Iterator[Any]:
    if any(is_loaded("pandas", kind, value) for kind in ("Series", "DataFrame")):
        yield value.index
    elif isinstance(value, Censored) and value._index is not None:
        yield value._index
    elif isinstance(value, Mapping) or (isinstance(value, tuple | list) and len(value) == 2):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _indexes(part)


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
    # That of pandas, against which those of weights and covariates are checked.
    _index: Any = field(default=None, init=False, repr=False)

    if TYPE_CHECKING:
        # The bounds come in as any column, and are kept as arrays.
        def __init__(self, lower: Any, upper: Any, *, name: str | None = None) -> None: ...

    def _indexed(self, index: Any) -> Self:
        object.__setattr__(self, "_index", index)
        return self

    def __post_init__(self) -> None:
        self._indexed(shared_index(lower=self.lower, upper=self.upper))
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
    def right(cls, times: Any, observed: Any, event: Any = None) -> Self:
        """Lifetimes: where `observed` is false, the event came some time after `times`.

        If `event` is given, `observed` may hold any codes, and all others mean censored.
        """
        values, exact, name = _flagged(times, observed, event)
        index = shared_index(times=times, observed=observed)
        return cls(values, np.where(exact, values, np.inf), name=name)._indexed(index)

    @classmethod
    def left(cls, values: Any, observed: Any, event: Any = None) -> Self:
        """Measurements: where `observed` is false, `values` is a limit that was not exceeded."""
        numbers, exact, name = _flagged(values, observed, event)
        index = shared_index(values=values, observed=observed)
        return cls(np.where(exact, numbers, -np.inf), numbers, name=name)._indexed(index)


def is_event(raw: Raw, event: Any) -> Floats:
    """1 where a cell is `event`, 0 where it is another code, and NaN where it is empty."""
    labels = as_labels(raw)
    codes = labels.used()[0]
    if (place := positions([event], codes)[0]) < 0:
        raise ValueError(f"No row has the event {show(event)}. {suggest(event, codes)}")
    flags = [np.nan if code is None else code == codes[place] for code in [*labels.levels, None]]
    return np.array(flags, dtype=np.float64).take(labels.codes)


def _flagged(values: Any, observed: Any, event: Any) -> tuple[Floats, Any, str | None]:
    numbers, name = as_numbers(values, "The values")
    raw, _ = as_column(observed, "observed")
    require_length("observed", raw, len(numbers))
    cells: Any
    if event is not None:
        cells = flags = is_event(raw, event)
    elif isinstance(raw, Labels):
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
            f"row {wrong[0]}, counting from 0, has {show(cells[wrong[0]])}. Recode it, or "
            f"name the code of an exact value, as in {setting('event', 2)}."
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
