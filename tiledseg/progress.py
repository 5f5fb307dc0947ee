"""What a run reports while it works."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

_BAR_WIDTH = 25


@dataclass(frozen=True)
class Step:
    """How far a stage of the work has come.

    Attributes
    ----------
    stage : str
    done, total : int
        The stage's tasks that have finished, and all of them.

    Examples
    --------
    >>> def show(event):  # Give it as `progress=`.
    ...     if isinstance(event, Step):
    ...         print(f"{event.stage}: {event.done / event.total:.0%}")
    >>> show(Step("Comparing", 3, 4))
    Comparing: 75%
    """

    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class Note:
    """Something that the user should know.

    Attributes
    ----------
    text : str
        Whole sentences.
    is_warning : bool
        Whether it casts doubt on the result, or says that an option had no effect.
    """

    text: str
    is_warning: bool = False


Progress = Callable[[Step | Note], None]
"""Called with each event, on the thread that started the work. Raising stops the run."""


def silent(event: Step | Note) -> None:
    """Show no progress, and make a Python warning of a note that is one."""
    if isinstance(event, Note) and event.is_warning:
        warnings.warn(event.text, stacklevel=2)


def reporter(progress: Progress | bool) -> Progress:
    """Return what a public function's `progress=` stands for."""
    if callable(progress):
        return progress
    return _show if progress else silent


def _show(event: Step | Note) -> None:
    """Keep one line up to date, which works in a terminal and in a notebook."""
    if isinstance(event, Step):
        filled = _BAR_WIDTH * event.done // event.total
        if event.done and filled == _BAR_WIDTH * (event.done - 1) // event.total:
            return
        bar = f"[{'#' * filled:<{_BAR_WIDTH}}]"
        end = "\n" if event.done == event.total else ""
        print(f"\r{bar} {event.stage}", end=end, file=sys.stderr, flush=True)
    elif event.is_warning:
        silent(event)
    else:
        print(event.text, file=sys.stderr)
