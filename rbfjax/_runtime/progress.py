"""Show how far a long job has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[int, int], None]


@contextmanager
def reporting(progress: bool | Progress | None, title: str) -> Iterator[Progress]:
    """A function of (done, total): the caller's own, one that draws a bar for True, or one that is silent."""
    if callable(progress):
        yield progress
    elif progress:
        from rich import console
        from rich import progress as bars

        columns = *bars.Progress.get_default_columns(), bars.MofNCompleteColumn()
        with bars.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        yield lambda done, total: None
