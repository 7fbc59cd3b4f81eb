"""The progress bar of training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from torchmedieval.inference.trained import TrainedModel
from torchmedieval.training.fitting import Watcher
from torchmedieval.training.stopping import Progress


def unit(progress: Progress) -> str:
    """On the full batch, an epoch is one step."""
    return "epoch" if progress.epochs else "step"


@contextmanager
def training_bar(title: str) -> Iterator[Watcher]:
    console = Console(stderr=True)
    columns = (
        "{task.description}",
        bars.BarColumn(),
        "{task.fields[state]}",
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, disable=not console.is_terminal) as display:
        task = display.add_task(title, total=None, state="")

        def watch(progress: Progress, _: Callable[[], TrainedModel]) -> None:
            loss = progress.data_loss + progress.penalty
            state = f"{unit(progress)} {progress.epoch}, loss {loss:.4f}"
            end = progress.epoch if progress.stopped else progress.epochs
            display.update(task, completed=progress.epoch, total=end, state=state)

        yield watch
