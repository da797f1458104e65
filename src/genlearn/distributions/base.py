"""What all distributions share: domains, and declared parameters that are checked and frozen."""

import dataclasses
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Bools, Floats
from genlearn.core.messages import show
from genlearn.core.options import document
from genlearn.distributions.newton import Derivatives


@dataclass(frozen=True)
class Domain:
    """An interval of the real line, or the whole numbers in it.

    Parameters
    ----------
    description : str
        It completes the sentence "values must be ...".
    low, high : float
    has_low, has_high : bool
        Whether each end belongs to it. An estimate may lie on such an end, even at infinity.
    whole : bool

    Attributes
    ----------
    The parameters, under the same names.

    Examples
    --------
    >>> print(Domain("above 2", low=2).contains(np.array([2.0, 2.5])))
    [False  True]
    """

    description: str
    low: float = -np.inf
    high: float = np.inf
    has_low: bool = False
    has_high: bool = False
    whole: bool = False

    def contains(self, x: Floats) -> Bools:
        above = x >= self.low if self.has_low else x > self.low
        below = x <= self.high if self.has_high else x < self.high
        return above & below & (x == np.floor(x)) if self.whole else above & below

    @property
    def ends(self) -> tuple[float, ...]:
        """The ends that belong to the domain."""
        return (self.low,) * self.has_low + (self.high,) * self.has_high

    @property
    def bounded(self) -> bool:
        """Whether an end is finite, so that `unconstrained` is a logarithm and has no units."""
        return self.low > -np.inf or self.high < np.inf

    def nearest(self, x: Floats) -> Floats:
        """Values that rounding has put on an open end, moved just inside."""
        tiny = np.finfo(np.float64).tiny
        low = self.low if self.has_low else np.nextafter(self.low, np.inf) + tiny
        high = self.high if self.has_high else np.nextafter(self.high, -np.inf) - tiny
        return np.clip(x, low, high)

    def unconstrained(self, x: Floats) -> Floats:
        """The increasing map on to the whole line: the identity, a logarithm or a logit."""
        if not self.bounded:
            return x
        above = np.log(x - self.low) if self.low > -np.inf else 0.0
        below = np.log(self.high - x) if self.high < np.inf else 0.0
        return np.asarray(above - below)

    def constrained(self, t: Floats) -> Floats:
        """The inverse of `unconstrained`."""
        if not self.bounded:
            return t
        if self.high == np.inf:
            return self.low + np.exp(t)
        if self.low == -np.inf:
            return self.high - np.exp(-t)
        return np.asarray(self.low + (self.high - self.low) / (1 + np.exp(-t)))

    def moved(self, x: Floats, step: ArrayLike) -> Floats:
        """`x` after a step on the unconstrained scale. A value on an end stays there."""
        if self.low > -np.inf and self.high == np.inf:
            # A round trip through the logarithm would cost digits in large units.
            return np.asarray(self.low + (x - self.low) * np.exp(step))
        return self.constrained(np.add(self.unconstrained(x), step))

    def slope(self, x: Floats) -> Floats:
        """The derivative of `constrained`, at the point that it maps to `x`."""
        above = x - self.low if self.low > -np.inf else np.ones_like(x)
        below = self.high - x if self.high < np.inf else 1.0
        width = self.high - self.low
        return above * below / (width if width < np.inf else 1.0)


REAL = Domain("finite")
POSITIVE = Domain("above 0", low=0)
POSITIVE_OR_INFINITE = Domain("above 0", low=0, has_high=True)
NONNEGATIVE = Domain("0 or above", low=0, has_low=True)
PROBABILITY = Domain("from 0 to 1", low=0, high=1, has_low=True, has_high=True)
UNIT_INTERVAL = Domain("strictly between 0 and 1", low=0, high=1)
BINARY = Domain("0 or 1", low=0, high=1, has_low=True, has_high=True, whole=True)
COUNTS = Domain("whole numbers from 0", low=0, has_low=True, whole=True)
POSITIVE_COUNTS = Domain("whole numbers from 1", low=1, has_low=True, whole=True)


_ATTRIBUTES = {"params": "dict\nThe parameters by name.", "mean, variance": "numbers or arrays"}


def parameter(domain: Domain, *, known: bool = False, default: float | None = None) -> Any:
    """Declare a field of a family as a parameter with values in `domain`.

    Parameters
    ----------
    domain : Domain
    known : bool
        A known parameter is never estimated: a fit takes it from `fixed=`, or else from `default`.
    default : float, optional

    Examples
    --------
    >>> from genlearn import POSITIVE
    >>> parameter(POSITIVE, known=True, default=1.0).default
    1.0
    """
    metadata = {"domain": domain, "known": known}
    if default is None:
        return dataclasses.field(metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def as_rows(x: ArrayLike, width: int) -> Floats:
    rows = np.asarray(x, dtype=np.float64)
    if rows.shape[-1:] != (width,):
        raise ValueError(f"Each row must have {width} cells, but the shape is {rows.shape}.")
    return rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Distribution:
    """A member of the family `name`."""

    name: ClassVar[str]

    def __new__(cls, *values: Any, **_: Any) -> Self:
        if values:
            pairs = itertools.zip_longest(cls.domains(), map(show, values), fillvalue="...")
            example = ", ".join(f"{name}={value}" for name, value in pairs if name != "...")
            raise TypeError(f"Parameters go by keyword, as in {cls.__name__}({example}).")
        return super().__new__(cls)

    def __init_subclass__(cls) -> None:
        # Set here, it takes precedence over the one that `dataclass` would write.
        if "__repr__" not in vars(cls):
            cls.__repr__ = cls.__repr__  # type: ignore[method-assign]
        fields = {
            n: attribute
            for n, attribute in vars(cls).items()
            if isinstance(attribute, dataclasses.Field)
        }
        entries = {
            name: f"number or array\nValues must be {field.metadata['domain'].description}."
            for name, field in fields.items()
            if "domain" in field.metadata
        }
        document(cls, "Parameters", entries)
        document(cls, "Attributes", _ATTRIBUTES if entries else {})

    def __post_init__(self) -> None:
        for name, value in self.params.items():
            object.__setattr__(self, name, self._checked(name, value))
        self._check()

    @classmethod
    def _checked(cls, name: str, given: Any) -> Floats:
        try:
            value, domain = np.array(given, dtype=np.float64), cls.domains()[name]
        except (TypeError, ValueError):
            raise ValueError(f"{cls.name}: {name} must be numeric, not {show(given)}.") from None
        outside = value[~domain.contains(value)]
        if outside.size:
            raise ValueError(
                f"{cls.name}: {name} must be {domain.description}, not {show(outside[0])}."
            )
        return value[()]

    def _check(self) -> None:
        """Raise ValueError if the parameters do not go together."""

    def __repr__(self) -> str:
        values = (f"{name}={np.asarray(value).tolist()}" for name, value in self.params.items())
        return f"{type(self).__name__}({', '.join(values)})"

    @classmethod
    def domains(cls) -> dict[str, Domain]:
        """The domain of each parameter, by name."""
        fields = cls.__dataclass_fields__.values()
        return {f.name: f.metadata["domain"] for f in fields if "domain" in f.metadata}

    @classmethod
    def known(cls) -> dict[str, float | None]:
        """The parameters that are never estimated, each with its default if it has one."""
        fields = [f for f in dataclasses.fields(cls) if f.metadata.get("known")]
        return {f.name: None if f.default is dataclasses.MISSING else f.default for f in fields}

    @classmethod
    def estimable(cls) -> tuple[str, ...]:
        """The other parameters, in the order of the information matrix."""
        known = cls.known()
        return tuple(name for name in cls.domains() if name not in known)

    @property
    def params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.domains()}

    def prob(self, x: ArrayLike) -> Floats:
        """The density or mass, `exp(log_prob(x))`: 0 outside the support, 1 for a missing cell."""
        with np.errstate(over="ignore"):
            return np.exp(self.log_prob(x))

    def log_prob(self, x: ArrayLike) -> Floats:
        raise NotImplementedError

    def _with(self, **params: Any) -> Self:
        """A copy with other values, which are not checked."""
        return unchecked(type(self))(**self.params | params)


_Family = TypeVar("_Family", bound=Distribution)


def made_family(
    name: str, base: type[_Family], parameters: Mapping[str, Any], traits: dict[str, Any]
) -> type[_Family]:
    """A subclass of `base` with these declared parameters, and these attributes of its class."""
    fields = [(key, Floats, field) for key, field in parameters.items()]
    return dataclasses.make_dataclass(
        name, fields, bases=(base,), namespace=traits, frozen=True, kw_only=True, eq=False
    )


def unchecked(family: type[_Family]) -> type[_Family]:
    """A twin of `family` that takes any parameters, for an estimator's work in progress.

    Among many columns fitted at once, one without an estimate must not stop the others.
    """
    given: Any = family
    return family if family.__post_init__ is _take_as_given else _twin(given)


def checked(family: type[_Family]) -> type[_Family]:
    """The family of which this may be the unchecked twin."""
    return family.__bases__[0] if family.__post_init__ is _take_as_given else family


@functools.cache
def _twin(family: Any) -> Any:
    hooks = {
        "__post_init__": _take_as_given,
        "__reduce__": lambda self: (_rebuilt, (family, self.params)),
    }
    return type(family.__name__, (family,), hooks)


def _rebuilt(family: type[Distribution], params: dict[str, Any]) -> Distribution:
    return unchecked(family)(**params)


def _take_as_given(self: Distribution) -> None:
    for name, value in self.params.items():
        object.__setattr__(self, name, np.asarray(value, dtype=np.float64)[()])


class Member(Distribution, ABC):
    """What the numerical methods behind `Univariate` need of a distribution of one number."""

    support: ClassVar[Domain]
    _directions: ClassVar[tuple[tuple[int, ...], ...] | None] = None

    @property
    def shape_of_parameters(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(np.shape, self.params.values()))

    @abstractmethod
    def log_prob(self, x: ArrayLike) -> Floats: ...

    @abstractmethod
    def cdf(self, x: ArrayLike) -> Floats: ...

    @abstractmethod
    def log_survival(self, x: ArrayLike) -> Floats: ...

    @abstractmethod
    def quantile(self, p: ArrayLike) -> Floats: ...

    @abstractmethod
    def _log_prob(self, x: Floats) -> Floats:
        """The log density, or the log mass if the support is whole numbers."""

    @abstractmethod
    def _derivatives(self, x: Floats) -> Derivatives | None: ...
