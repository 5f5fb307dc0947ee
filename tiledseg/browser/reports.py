"""What the page is told of some work: its progress, its notes and its failures."""

import time
from dataclasses import dataclass, field

from tiledseg.json_types import Record
from tiledseg.progress import Note, Step
from tiledseg.viewer.events import Event, Failure, Solved

_STEP_SECONDS = 0.3  # The page hears of progress no more often.


@dataclass
class Reports:
    """What a job's events have said so far. `version` grows with each change worth sending."""

    version: int = 0
    step: Step | None = None
    note: str = ""
    warnings: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    _step_due: float = 0

    def take(self, event: Event) -> None:
        """Take in a step or a note, and count any event."""
        match event:
            case Step():
                self.step = event
                if time.monotonic() < self._step_due:
                    return
                self._step_due = time.monotonic() + _STEP_SECONDS
            case Failure():
                self.failures[event.during] = event.text.removeprefix("Error: ")
            case Solved():
                self.note = ""
            case Note(text, is_warning=True):
                self.warnings = list(dict.fromkeys([*self.warnings, text]))
            case Note(text):
                self.note = text
        self.version += 1

    def clear(self, lane: str) -> None:
        """Forget what went wrong in some work that starts again."""
        self.failures.pop(lane, None)
        self.warnings = []
        self.step = None
        self.version += 1

    @property
    def record(self) -> Record:
        """It as the page has it."""
        step = vars(self.step) if self.step else None
        texts = {"note": self.note, "warnings": self.warnings, "failures": dict(self.failures)}
        return {"step": step, **texts}
