"""Progress bars on a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from genlearn.core.plain import printable
from genlearn.core.progress import Advance

# Seconds. Shorter work would only flicker.
_LONG = 0.5


class Bars(Progress):
    """A bar for each stretch of work that has turned out to be long. None stays on the screen."""

    def __init__(self) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.make_tasks_table(task for task in self.tasks if (task.elapsed or 0) > _LONG)

    @contextmanager
    def showing(self, description: str, steps: int | None) -> Iterator[Advance]:
        self.start()
        task = self.add_task(printable(description), total=steps)
        try:
            yield lambda: self.advance(task)
        finally:
            self.remove_task(task)
            if not self.tasks:
                self.stop()
