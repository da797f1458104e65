"""The automatic model of a table with no target."""

import dataclasses
from typing import Any, Self

from sklearn.base import DensityMixin

from genlearn.core.options import require_choice, seed_of
from genlearn.estimators.density import DensityEstimator
from genlearn.files.scanning import scan_table
from genlearn.learning.links.finding import stated_rules
from genlearn.learning.synthesis.fitting import fit_density
from genlearn.learning.synthesis.identifiers import identifiers_of
from genlearn.learning.trees.boosting import wants_trees
from genlearn.models.links.links import Links
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.queries import sampling
from genlearn.tables.libraries import backend_of
from genlearn.tables.schema import Reading


class AutoDensity(DensityMixin, DensityEstimator):
    """A model of a whole table, for new rows that pass for real. They are not private.

    It draws from a chain of boosted conditionals, one for each column given those before it, or
    from a mixture over normal scores if that is likelier on held-out rows. New rows have the
    table's types, spikes, caps, rounding and empty cells, and keep its links. `score_samples` and
    the anomaly scores come from a mixture.

    What it chooses may change between releases.

    Parameters
    ----------
    links : "auto", None or list of str
        "auto" finds the rules that all rows keep, and None keeps none. A list adds to those
        found, as in ``["start <= end", "total = a + b", "town -> county"]``.
    trees : "auto" or bool
        True always draws from the chain, and False from the mixture, which is quicker to fit.

    Attributes
    ----------
    links_ : list of str
        The rules that every draw and fill keeps.
    generator_ : "chain" or "mixture"
        What new rows are drawn from.

    Examples
    --------
    >>> parts, labour = [i * 37 % 101 for i in range(60)], [i * 11 % 43 for i in range(60)]
    >>> table = {"parts": parts, "labour": labour, "total": [*map(sum, zip(parts, labour))]}
    >>> density = AutoDensity(random_state=0).fit(table)
    >>> density.links_
    ['total = parts + labour']
    >>> new = density.sample(100, rng=0)
    >>> (new["total"] == new["parts"] + new["labour"]).all()
    True
    """

    _parts = (Synthesizer, Mixture, Links)

    def __init__(
        self,
        *,
        links: Any = "auto",
        trees: bool | str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.links, self.trees = links, trees
        self.random_state, self.n_threads = random_state, n_threads

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.links_ = model.part(Links).texts
        self.generator_ = model.part(Synthesizer).generator
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit p(x) to a raw table. `y` is ignored. Weights are frequencies."""
        stated_rules(self.links)
        trees = wants_trees(self.trees) and self.trees
        seed, backend = seed_of(self.random_state), backend_of(X)
        # Identifiers are read apart from the cells, which only a scan allows of standard input.
        X = scan_table(X) if isinstance(X, str) and X == "-" else X
        with self._source(X, None, sample_weight, Reading()) as source:
            model = fit_density(source, self.links, trees, seed)
        identifiers = identifiers_of(X, model.schema, model.survey.n_rows)
        self._adopt(dataclasses.replace(model, parts=(*model.parts, identifiers)))
        self._backend = backend
        return self

    def sample(
        self,
        n: int = 1,
        given: Any = None,
        bounds: Any = None,
        empty: bool = True,
        rng: Any = None,
    ) -> Any:
        """A table of `n` new rows. They carry no guarantee of privacy.

        Identifiers get fresh values of the same form, and free text is left empty.

        Parameters
        ----------
        given : mapping, optional
            Conditions by column: a value, a range ``(low, high)`` or a list of levels. Ranges
            include their ends, and None leaves one open.
        bounds : mapping, optional
            ``(low, high)`` by column, in place of the limits that the training rows suggest.
        empty : bool
            Whether cells are empty as in the table. False fills even those that a link empties.
        rng : int or numpy.random.Generator, optional
        """
        require_choice("empty", empty, (True, False))
        options = {"given": given, "bounds": bounds, "empty": bool(empty), "rng": rng}
        return sampling.sample(
            self._fitted, n, **options, backend=self._backend, n_threads=self.n_threads
        )[0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, as in scikit-learn."""
        return float(self.score_samples(X).mean())
