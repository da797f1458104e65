"""The estimator of several tables with keys."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from genlearn.conditional.boosting import wants_trees
from genlearn.core.options import is_auto, require_count, seed_of
from genlearn.core.threads import thread_count
from genlearn.estimators.base import FittedModel
from genlearn.model.automatic.table import TableLearner
from genlearn.model.model import Model
from genlearn.model.related.fitting import fit_related
from genlearn.model.related.frames import as_frames, in_library
from genlearn.model.related.sampling import gathered, new_tables
from genlearn.model.related.tables import RelatedTables
from genlearn.table.frames import Backend, backend_of


class RelatedDensity(FittedModel):
    """A model of several tables with keys, for new ones that pass for real. They are not private.

    Parents are drawn first, with their numbers of children, and then the children given their
    ancestors and earlier siblings. A further parent is picked by its attributes and popularity.
    New tables keep every key, and the orders and sums that the real ones keep across tables.

    What it chooses may change between releases.

    Parameters
    ----------
    keys : "auto" or list of str
        "auto" finds them by names and values. A list states all foreign keys, as in
        ``["orders.customer_id -> customers.id", "lines.(shop, no) -> orders.(shop, no)"]``, and
        perhaps others: ``"primary orders.id"``, ``"unique customers.email"``.
    keep : "auto", None or list of str
        The tables that are copied as they are. "auto" keeps small tables of codes, such as
        countries, unless they hold people.
    links : "auto" or None
        Whether to find and keep the rules that all rows keep, within tables and across them.
    trees : "auto" or bool
        False draws from mixtures and additive regressions, which are quicker to fit.

    Attributes
    ----------
    keys_ : list of str
        The foreign keys, as the option `keys` takes them.
    unique_ : list of str
        The primary and unique keys, likewise.
    kept_ : list of str
        The tables that are copied as they are.
    links_ : list of str
        The rules that new tables keep.

    Examples
    --------
    >>> customers = {"id": range(60), "age": [20 + i * 7 % 50 for i in range(60)]}
    >>> orders = {"customer_id": [i * i % 60 for i in range(90)], "paid": [True, False] * 45}
    >>> related = RelatedDensity(random_state=0).fit({"customers": customers, "orders": orders})
    >>> related.keys_
    ['orders.customer_id -> customers.id']
    >>> new = related.sample(scale=2, rng=0)
    >>> len(new["customers"]), set(new["orders"]["customer_id"]) <= set(new["customers"]["id"])
    (120, True)
    """

    _parts = (RelatedTables,)
    _attributes: ClassVar[dict[str, str]] = {
        "personal_": 'dict\nThe kind of each "table.column" that was left out as a personal detail.'
    }
    # By table, the library and the types in which it came.
    _types: Mapping[str, tuple[str, Any]] = {}

    def __init__(
        self,
        *,
        keys: Any = "auto",
        keep: Any = "auto",
        links: Any = "auto",
        trees: bool | str = "auto",
        personal: Any = "auto",
        min_count: int = 5,
        effort: float = 1.0,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.keys, self.keep, self.links, self.trees = keys, keep, links, trees
        self.personal, self.min_count, self.effort = personal, min_count, effort
        self.random_state, self.n_threads = random_state, n_threads

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        related = model.part(RelatedTables)
        del self.n_features_in_, self.feature_names_in_
        self.keys_ = [str(key) for key in related.keys.foreign]
        self.unique_ = [str(key) for key in related.keys.unique]
        self.kept_, self.links_, self.personal_ = related.kept, related.link_texts, related.details
        return self

    def fit(self, X: Mapping[str, Any], y: Any = None) -> Self:
        """Fit to a mapping from names to tables or their paths. `y` is ignored."""
        require_count("min_count", self.min_count, 1)
        if self.links is not None and not is_auto(self.links):
            raise ValueError('With related tables, links must be "auto" or None.')
        trees = wants_trees(self.trees) and self.trees
        related = fit_related(
            as_frames(X),
            TableLearner(seed_of(self.random_state), trees, self.links, effort=self.effort),
            keys=self.keys,
            keep=self.keep,
            personal=self.personal,
            min_count=self.min_count,
            n_threads=thread_count(self.n_threads),
        )
        self._adopt(related.as_model())
        backends = {name: backend_of(X[name]).showing(related.shown_levels(name)) for name in X}
        self._types = {name: (backend.library, backend.types) for name, backend in backends.items()}
        return self

    def sample(self, scale: float = 1.0, given: Any = None, rng: Any = None) -> dict[str, Any]:
        """New tables by name. They carry no guarantee of privacy.

        Parameters
        ----------
        scale : float
            How many times as many rows the tables have as the real ones, unless they are kept.
        given : mapping, optional
            Conditions on the tables that have no drawn parent, by "table.column": a value, a range
            ``(low, high)`` or a list of levels.
        rng : int or numpy.random.Generator, optional
        """
        related = self._fitted.part(RelatedTables)
        frames = gathered(related, new_tables(related, scale, given, rng))
        return {
            name: in_library(frame, Backend(*self._types.get(name, ())))
            for name, frame in frames.items()
        }
