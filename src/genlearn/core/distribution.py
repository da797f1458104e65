"""The base of all families: declared parameters, domains and the registry."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Bools, Floats
from genlearn.core.messages import show


@dataclass(frozen=True)
class Domain:
    """An interval of the real line, or the whole numbers in it."""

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


REAL = Domain("finite")
POSITIVE = Domain("above 0", low=0)
NONNEGATIVE = Domain("0 or above", low=0, has_low=True)
PROBABILITY = Domain("from 0 to 1", low=0, high=1, has_low=True, has_high=True)
BINARY = Domain("0 or 1", low=0, high=1, has_low=True, has_high=True, whole=True)


def parameter(domain: Domain) -> Any:
    """Declare a field of a family as a parameter with values in `domain`."""
    return dataclasses.field(metadata={"domain": domain})


@dataclass(frozen=True, kw_only=True, eq=False)
class Univariate(ABC):
    """A distribution of one number. Parameters may be arrays, which broadcast."""

    name: ClassVar[str]
    support: ClassVar[Domain]

    def __post_init__(self) -> None:
        for name, domain in self.domains().items():
            value = np.asarray(getattr(self, name), dtype=np.float64)
            outside = value[~domain.contains(value)]
            if outside.size:
                raise ValueError(
                    f"{self.name}: {name} must be {domain.description}, not {show(outside[0])}."
                )
            object.__setattr__(self, name, value[()])

    @classmethod
    def domains(cls) -> dict[str, Domain]:
        """The domain of each parameter, by name."""
        fields = dataclasses.fields(cls)
        return {f.name: f.metadata["domain"] for f in fields if "domain" in f.metadata}

    @property
    def params(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in self.domains()}

    def log_prob(self, x: ArrayLike) -> Floats:
        """The log density or log mass: -inf outside the support, and 0 for an empty cell."""
        values = np.asarray(x, dtype=np.float64)
        with np.errstate(all="ignore"):
            inside = np.where(self.support.contains(values), self._log_prob(values), -np.inf)
        return np.where(np.isnan(values), 0.0, inside)[()]

    @abstractmethod
    def _log_prob(self, x: Floats) -> Floats: ...
