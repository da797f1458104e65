"""The model that draws rows and has no likelihood."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

from numpy.typing import NDArray

from genlearn.core import progress
from genlearn.core.messages import show
from genlearn.core.options import require_choice, require_count, seed_of
from genlearn.estimators.base import FittedModel
from genlearn.estimators.classifier import GenerativeClassifier, require_classes, require_target
from genlearn.model.gan.generator import Generator
from genlearn.model.gan.preparation import fit_generator, require_torch
from genlearn.model.model import Model
from genlearn.table.schema import Reading


@contextlib.contextmanager
def _bar(description: str, steps: int | None) -> Iterator[progress.Advance]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(description, total=steps)
        yield lambda: bar.advance(task)


class TabularGAN(FittedModel):
    """A generative adversarial network that draws rows of a table, given their class.

    It has no likelihood, so it only samples. Training needs PyTorch, the extra `gan`; a saved
    model samples without it.

    Parameters
    ----------
    steps : int or "auto"
        How many batches to train on. "auto" is one for each row, but from 2,000 to 6,000.
    device : str
        Where PyTorch trains, such as "cuda".
    verbose : bool
        Whether to show a progress bar on standard error.
    random_state : int, optional
        The seed of training.
    n_threads : int, optional
        For reading and sampling; training uses one thread. It never changes a result.

    Attributes
    ----------
    classes_, priors_ : arrays
        The sorted labels and their shares.
    n_iter_ : int
        The number of steps taken.

    Notes
    -----
    The networks learn from about 100,000 rows, with up to 5,000 numeric columns and levels in all.
    Every row needs a class, within which cells are taken to be empty at random. More steps help on
    a large table with many classes. Training can go astray, so compare the shares of levels in new
    rows with the real ones. Where modes lie far apart in several columns, a few rows in a hundred
    mix cells of different modes.

    Examples
    --------
    >>> rows, classes = [[1.0], [1.5], [4.0], [4.5]] * 5, [0, 0, 1, 1] * 5
    >>> gan = TabularGAN(steps=5, random_state=0).fit(rows, classes)
    >>> gan.sample(3, given={"y": 1}, rng=0)[1].tolist()
    [1, 1, 1]
    """

    _parts = (Generator,)

    _classical = False

    def __init__(
        self,
        *,
        steps: int | str = "auto",
        device: str = "cpu",
        verbose: bool = False,
        personal: Any = "auto",
        min_count: int = 5,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count = personal, min_count
        self.steps, self.device, self.verbose = steps, device, verbose
        self.random_state, self.n_threads = random_state, n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("_", "set_")) and hasattr(GenerativeClassifier, name):
            raise AttributeError(
                f"A GAN has no likelihood, so it has no {name} and only samples. "
                "Use AutoClassifier."
            )
        # This raises what the first look-up did, which may be that the model is not fitted.
        return object.__getattribute__(self, name)

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.classes_, self.priors_ = model.labels, model.priors
        # Nothing says when a GAN has converged.
        del self.converged_
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a raw table.

        `y` and `sample_weight` are values or names of columns of `X`. Weights are frequencies.
        """
        require_target(y, self)
        require_choice("verbose", self.verbose, (False, True))
        require_count("steps", self.steps, 1, auto=True)
        steps = None if self.steps == "auto" else int(self.steps)
        seed = seed_of(self.random_state)
        require_torch(self.device)
        with self._source(X, y, sample_weight, Reading()) as source:
            assert source.target is not None
            require_classes(source.target, source.n_rows, least=1)
            if source.has_unlabeled:
                raise ValueError(
                    f"The target {show(source.target.name)} is empty (None or NaN) in some rows. "
                    "Label or drop them: a GAN learns each class from its own rows."
                )
            with progress.shown_by(_bar) if self.verbose else contextlib.nullcontext():
                model = fit_generator(source, steps, self.device, seed, self.min_count)
        return self._adopt_fit(model, X)

    def sample(
        self, n: int = 1, *, given: Any = None, bounds: Any = None, rng: Any = None
    ) -> tuple[Any, NDArray[Any]]:
        """`n` new rows, and their classes. They carry no guarantee of privacy.

        Parameters
        ----------
        given : mapping, optional
            The target's name, with a class or a list of classes. No other column can be given.
        bounds : mapping, optional
            ``(low, high)`` by column, in place of the limits that the training rows suggest.
            They must contain the training range.
        rng : int or numpy.random.Generator, optional
        """
        return self._drawn(n, given=given, bounds=bounds, rng=rng)
