"""A viewer's slow work, on threads, where newer work supersedes older."""

import contextlib
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tiledseg.errors import TiledsegError, with_flags
from tiledseg.progress import Note
from tiledseg.viewer.events import Event, Failure

LANES = ("solve", "refine", "count", "export")

Outcome = TypeVar("Outcome")
Report = Callable[[Event | None], None]
"""Passes an event on, or raises if the work should stop. None only asks that."""


class _CancelledError(Exception):
    """The work was cancelled, or something newer has made it pointless."""


class Work:
    """The `LANES`, each of which does one thing at a time.

    Attributes
    ----------
    events : queue of Event
    is_stopped : bool
        Whether work was cancelled or failed.
    """

    def __init__(self) -> None:
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.is_stopped = False
        self._lanes = {name: ThreadPoolExecutor(1) for name in LANES}
        self._pending: dict[str, list[Future]] = {name: [] for name in self._lanes}
        self._turns = dict.fromkeys(("cancel", "solve", "show", "refine", "count"), 0)

    def is_running(self, *lanes: str) -> bool:
        """Return whether anything waits or runs in the lanes of these names, or in any."""
        futures = (future for lane in lanes or self._lanes for future in self._pending[lane])
        return not all(future.done() for future in futures)

    def supersede(self, turn: str) -> None:
        """Stop the work of a turn at its next tile. The turn "cancel" is all work."""
        self._turns[turn] += 1

    def close(self) -> None:
        """Cancel, and let the threads end."""
        self.supersede("cancel")
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)

    def wait_for(self, lane: str, work: Callable[[], Outcome]) -> Outcome:
        """Do something in its place in another lane's order."""
        return self._lanes[lane].submit(work).result()

    def submit(self, lane: str, work: Callable[[Report], None], turn: str | None = None) -> None:
        """Run some work. Later work of the same `turn` supersedes it."""
        if turn:
            self.supersede(turn)
        turns = {name: self._turns[name] for name in ("cancel", turn) if name}

        def report(event: Event | None) -> None:
            if not turns.items() <= self._turns.items():
                raise _CancelledError
            if event is not None:
                self.events.put(event)

        def run() -> None:
            try:
                report(None)
                work(report)
            except _CancelledError:
                if turns["cancel"] != self._turns["cancel"]:
                    self.is_stopped = True
                    self.events.put(Note("Cancelled. Finished tiles are kept for next time."))
            except (TiledsegError, OSError) as error:
                self.is_stopped |= lane != "export"
                self.events.put(Failure(f"Error: {with_flags(error)}", during=lane))
            except Exception as error:  # On a thread it would otherwise vanish.
                self.is_stopped |= lane != "export"
                self.events.put(Failure(f"Unexpected error: {error!r}", during=lane))

        waiting = [future for future in self._pending[lane] if not future.done()]
        with contextlib.suppress(RuntimeError):  # It has been closed.
            self._pending[lane] = [*waiting, self._lanes[lane].submit(run)]
