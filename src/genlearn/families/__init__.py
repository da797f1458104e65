"""One probability family a file."""

from genlearn.core import Univariate
from genlearn.families.bernoulli import Bernoulli

FAMILIES: dict[str, type[Univariate]] = {family.name: family for family in (Bernoulli,)}
