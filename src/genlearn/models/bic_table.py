"""What a mixture was chosen among."""

from dataclasses import dataclass

from genlearn.core.arrays import Floats, Ints, require_shape


@dataclass(frozen=True, eq=False)
class BicTable:
    """`bic[i, j]` is for `sizes[i]` components of the covariance form `forms[j]`.

    It is NaN where no sound fit was found. `n_rows` of the table's rows were compared on.
    """

    forms: tuple[str, ...]
    sizes: Ints
    bic: Floats
    n_rows: int

    def __post_init__(self) -> None:
        require_shape("the table of BICs", self.bic, len(self.sizes), len(self.forms))
