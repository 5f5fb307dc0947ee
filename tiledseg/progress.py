"""What a run reports while it works."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """`done` of a stage's `total` tasks have finished."""

    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class Note:
    """Something that the user should know, as a sentence.

    It `is_warning` if it casts doubt on the result, or says that an option had no effect.
    """

    text: str
    is_warning: bool = False


Progress = Callable[[Step | Note], None]
"""Called with each event, on the thread that started the work. Raising stops the run."""


def silent(event: Step | Note) -> None:
    """Show no progress, and make a Python warning of a note that is one."""
    if isinstance(event, Note) and event.is_warning:
        warnings.warn(event.text, stacklevel=2)
