"""The part of a model whose distributions were stated, and not learnt."""

from dataclasses import dataclass
from functools import cached_property

from genlearn.core import Ints
from genlearn.factors.stated import Term, term_of
from genlearn.models.mixture import Mixture


@dataclass(frozen=True, eq=False)
class StatedMixture(Mixture):
    """One component a class. Its parameters have no errors, and its risk is the least possible."""

    does = "stand as the truth of a study"

    @cached_property
    def terms(self) -> list[Term]:
        return [term_of(factor) for factor in self.joint.factors]

    def check(self, widths: Ints, n_classes: int) -> None:
        super().check(widths, n_classes)
        if self.warp is not None or any(len(own.members) != n_classes for own in self.terms):
            raise ValueError("A rule must have one distribution for each class.")
