"""`report`: one HTML page that needs no network and no script."""

import functools
import os
from typing import Any

import jinja2

import genlearn
from genlearn.core import progress
from genlearn.core.arrays import Seed
from genlearn.core.messages import Displayed
from genlearn.core.plain import printable
from genlearn.evaluation.audit.auditing import Audit
from genlearn.evaluation.audit.related import RelatedAudit
from genlearn.evaluation.cleaning import Cleaning
from genlearn.evaluation.drift.drifting import Drift
from genlearn.evaluation.reports.cleaning import cleaning_page
from genlearn.evaluation.reports.drift import drift_page
from genlearn.evaluation.reports.parts import Page
from genlearn.evaluation.reports.related import related_page
from genlearn.evaluation.reports.results import audit_page, result_page
from genlearn.io.files import replacing


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("genlearn.evaluation.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda part: type(part).__name__, "plain": printable}
    return environment.get_template("page.html")


def _page(
    thing: Any, X: Any, y: Any, weights: Any, folds: Any, groups: Any, rng: Seed, by: str | None
) -> Page:
    if not isinstance(thing, Displayed):
        # Only a model's page needs scikit-learn, which takes seconds to import.
        from genlearn.evaluation.reports.models import model_page

        return model_page(thing, X, y, weights, folds, groups, rng, by)
    if not (X is y is weights is folds is groups is by is None):
        raise ValueError(
            "X, y, sample_weight and folds are for a model's report. A fit, a ranking, a study "
            "and a comparison have all that they need, so leave them out."
        )
    if isinstance(thing, RelatedAudit):
        return related_page(thing)
    if isinstance(thing, Cleaning):
        return cleaning_page(thing)
    if isinstance(thing, Drift):
        return drift_page(thing)
    return audit_page(thing) if isinstance(thing, Audit) else result_page(thing)


def report(
    thing: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    folds: Any = None,
    groups: Any = None,
    by: str | None = None,
    rng: Seed = 0,
) -> None:
    """Write one page on a model, fit, ranking, study, comparison, audit, drift or cleaning.

    An earlier file stays whole until the new one is.

    Parameters
    ----------
    thing : what the page is on
    path : str or path
    X, y, sample_weight : optional
        Rows for a model, as for `fit`. A model holds none, so without them its page has no
        quality and no data under the densities, and says so.
    folds : int or scikit-learn splitter, optional
        0 scores the rows as they are, and 2 or more cross-validates on them. By default the
        training rows are cross-validated in 5 folds, and any others are scored as they are.
    groups : values or the name of a column, optional
        For a splitter that takes them. With a number of folds, each group stays in one.
    by : the name of a column, optional
        Adds calibration, errors, costs and actions for each of its segments, with intervals.
    rng : int or numpy.random.Generator, optional
        For the folds, and for the sample of 20,000 rows that stands in for a larger table.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from genlearn import fit
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report(fit([2, 3, 1, 4, 0], "poisson"), page := pathlib.Path(folder, "fit.html"))
    ...     "poisson" in page.read_text(encoding="utf-8")
    True
    """
    # The file is opened first, so that a wrong path is refused before a long cross-validation.
    with replacing(path) as file, progress.task("Writing the report"):
        page = _page(thing, X, y, sample_weight, folds, groups, rng, by)
        file.write(_template().render(page=page, version=genlearn.__version__).encode())
