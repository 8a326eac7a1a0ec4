"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextmanager
def progress_bar(label: str, *, show: bool) -> Iterator[Callable[[float, float], None]]:
    """Give a function of work done and work expected, which draws them with the time left."""
    *columns, time_left = Progress.get_default_columns()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        "gone,",
        time_left,
        "left",
        console=Console(stderr=True),
        disable=not show,
        refresh_per_second=2,
        speed_estimate_period=600,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=None)

        def report(done: float, expected: float) -> None:
            if bar.tasks[0].total is None:  # what a resumed run starts with was not done just now
                bar.reset(task, completed=int(done), total=expected)
            # rich forgets the speed when the total changes, so that is set behind its back.
            bar.tasks[0].total, bar.tasks[0].finished_time = expected, None
            bar.update(task, completed=done)

        yield report
