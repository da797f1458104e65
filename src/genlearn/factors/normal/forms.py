"""What the components' covariance matrices have in common."""

from dataclasses import dataclass

from genlearn.core.arrays import Floats, ratio


@dataclass(frozen=True)
class Form:
    """One of the forms of Celeux and Govaert (1995), under mclust's `code`.

    Its letters say whether volume, shape and orientation are Equal, Variable or the Identity.
    """

    code: str

    def __post_init__(self) -> None:
        if self.code not in ("VVV", "EEE", "VVI", "EEI"):
            raise ValueError(f"There is no covariance form {self.code!r}.")

    @property
    def shared(self) -> bool:
        """Whether one matrix serves all components."""
        return "V" not in self.code

    def n_matrices(self, k: int) -> int:
        return 1 if self.shared else k

    def n_parameters(self, k: int, d: int) -> int:
        return self.n_matrices(k) * (d if self.code[2] == "I" else d * (d + 1) // 2)

    def pooled(self, count: Floats, scatter: Floats) -> tuple[Floats, Floats]:
        """The weight and scatter behind each matrix, from those of each component."""
        if not self.shared:
            return count, scatter
        return count.sum(axis=0, keepdims=True), scatter.sum(axis=0, keepdims=True)

    def estimate(self, count: Floats, scatter: Floats) -> Floats:
        """The M step, from what `pooled` gives and any pseudo-rows; 0 where there is no weight."""
        return ratio(scatter, count.reshape(count.shape + (1,) * (scatter.ndim - count.ndim)))


VVV, EEE, VVI, EEI = map(Form, ("VVV", "EEE", "VVI", "EEI"))


def plain_form(shared: bool, diagonal: bool = False) -> Form:
    return (EEI if shared else VVI) if diagonal else (EEE if shared else VVV)
