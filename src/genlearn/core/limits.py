"""Sizes past which a model is refused at once, and those of the samples that bound its work."""

from dataclasses import dataclass

from genlearn.core.messages import show
from genlearn.core.options import option_name, setting

CLASSES = 5_000
COMPONENTS = 10_000
LEVELS = 1_000_000
COVARIANCE_COLUMNS = 4_000
# 800 MB of float64, of which a fit holds a few copies.
FACTOR_ENTRIES = 100_000_000
FILE_BYTES = 1_000_000_000

REGRESSION = "regression: gl.AutoRegressor, or --model regression"


@dataclass
class Budgets:
    """The most rows, and of a wide table cells, that each learner takes as its sample."""

    # All that boosted trees learn from: 1.2 GB. A fit holds about seven times that.
    tree_cells: int = 150_000_000
    # What a classifier or regressor keeps, to learn later how to draw, fill and score rows.
    kept_rows: int = 100_000
    kept_cells: int = 3_000_000
    density_rows: int = 32_000
    filling_rows: int = 20_000
    donor_rows: int = 50_000
    anomaly_scale_rows: int = 40_000
    link_search_rows: int = 20_000
    gan_rows: int = 100_000
    detector_rows: int = 20_000


BUDGETS = Budgets()


def kept_rows(width: int) -> int:
    return min(BUDGETS.kept_rows, max(BUDGETS.kept_cells // width, 10_000))


def tree_rows(width: int, effort: float) -> int:
    """How many rows of so many cells the memory budget holds. Trees add about ten cells a row."""
    return max(int(BUDGETS.tree_cells * effort / (width + 10)), 1)


class LimitError(ValueError):
    """One of the stated limits is exceeded."""


def _require(size: int, limit: int, what: str, remedy: str) -> None:
    if size > limit:
        raise LimitError(f"{what.replace('{}', f'{size:,}', 1)}; the limit is {limit:,}. {remedy}")


def require_few_classes(target: str, count: int) -> None:
    remedy = f"If the target {show(target)} is a quantity, use {REGRESSION}. Else group its values."
    _require(count, CLASSES, "There are {} classes", remedy)


def require_few_levels(column: str, count: int) -> None:
    remedy = "Leave it out if it is an identifier or free text, or else group its rare levels."
    _require(count, LEVELS, f"There are {{}} levels in column {show(column)}", remedy)


def require_few_components(count: int) -> None:
    """`count` is over all classes."""
    remedy = f"Lower {option_name('n_components')}."
    _require(count, COMPONENTS, "The model would have {} components", remedy)


def require_small_covariance(columns: int, components: int) -> None:
    diagonal = setting("covariance", "diagonal")
    remedy = f"Use fewer columns, or a model without one: NaiveBayes, or {diagonal}."
    _require(columns, COVARIANCE_COLUMNS, "A full covariance would span {} columns", remedy)
    what = (
        f"Full covariances of {columns:,} columns for {components:,} classes or components "
        "would have {} entries"
    )
    _require(components * columns**2, FACTOR_ENTRIES, what, remedy)


def require_small_factor(entries: int, components: int) -> None:
    """A factor has `entries` columns or levels for each component."""
    what = (
        f"{entries:,} columns or levels for {components:,} classes or components would take "
        "{} parameters"
    )
    remedy = "Use fewer columns, or group rare levels or classes."
    _require(components * entries, FACTOR_ENTRIES, what, remedy)


def require_small_file(path: object, size: int) -> None:
    remedy = "A model of fewer columns, levels, classes or components makes a smaller file."
    _require(size, FILE_BYTES, f"At about {{}} bytes, {path} is too large a model file", remedy)
