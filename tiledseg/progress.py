"""What a run reports while it works."""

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
    """Something that the user should know, as a sentence."""

    text: str


Progress = Callable[[Step | Note], None]
"""Called with each event, on the thread that started the work. Raising stops the run."""


def silent(event: Step | Note) -> None:
    """Ignore an event."""
