"""One image being worked on. Slow work runs on threads, and reports through a queue of events."""

import contextlib
import os
import queue
import shlex
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tiledseg import Image, ImageOptions, Index, LabelClass, Note, Result, Step, open_image
from tiledseg.errors import DamagedIndexError, StaleIndexError, TiledsegError, with_flags
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.napari.sketch import Sketch
from tiledseg.pipeline.tools.image_pyramid import exact_pyramid, image_pyramid
from tiledseg.pipeline.tools.index_cache import default_location, settings_of_index, with_index
from tiledseg.progress import Progress

Mode = Literal["classes", "objects"]


@dataclass(frozen=True)
class Picture:
    """The image's pyramid is ready, as `image_pyramid` returns it."""

    levels: list[Any]


@dataclass(frozen=True)
class Shown:
    """A pyramid to show in place of the last one; it has no levels if there is no result."""

    quantity: str
    levels: list[Any]
    classes: Sequence[LabelClass] = ()


@dataclass(frozen=True)
class Areas:
    """Each class's share of the image, as text by name."""

    texts: dict[str, str]


@dataclass(frozen=True)
class Place:
    """A pixel ``([z,] y, x)`` that is worth a stroke."""

    position: np.ndarray


Event = Step | Note | Picture | Shown | Areas | Place


class _CancelledError(Exception):
    """The work was cancelled, or a newer stroke has made it pointless."""


class Session:
    """An image, its index and its strokes.

    Attributes
    ----------
    events : queue of Event
    extras : set of {"confidence", "unfamiliarity"}
        What to show besides the labels.
    mode : {"classes", "objects"}
        Of the result that was last asked for, which is the one that is exported.
    """

    def __init__(
        self,
        image: storage.PathLike,
        scribbles: storage.PathLike | None = None,
        index: storage.PathLike | None = None,
        delta: float | None = None,
        options: ImageOptions | Any = None,
        stride: int | None = None,
    ) -> None:
        # An index from elsewhere knows how its image was read.
        if known := index and settings_of_index(storage.locate(index)):
            options, delta = options or known[0], delta or known[1]
        self.image = open_image(image, **(options or {}))
        self._settings: dict[str, Any] = {"delta": delta, "stride": stride}
        if self.image.grid.orientation_tag != 1 and not self.image.grid.orientation:
            # Strokes are drawn, and seen, on the picture as it is shown.
            self.image = open_image(image, **self.image.options | {"orientation": "upright"})
        self.sketch = Sketch(storage.locate(scribbles or _own_strokes(self.image)), self.image)
        own_index = default_location(
            self.image, self._settings, storage.split(self.sketch.location)[0]
        )
        self._location, self._may_rebuild = storage.locate(index or own_index), not index
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.extras: set[str] = set()
        self.mode: Mode = "classes"
        self._index: Index | None = None
        self._result: Result | None = None
        self._solver, self._exporter = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._pending: list[Future] = []
        self._cancellations = self._edits = self._places_visited = 0
        self._has_picture = False

    @property
    def is_busy(self) -> bool:
        """Whether any work is running or waiting."""
        self._pending = [future for future in self._pending if not future.done()]
        return bool(self._pending)

    def reopened(self, scribbles: str | None = None, index: str | None = None) -> "Session":
        """Return a session on this image with another index, or another file of strokes.

        A file that does not exist yet starts as a copy of the strokes so far.
        """
        if scribbles and not storage.exists(scribbles):
            Sketch(scribbles, self.image)  # For its refusals.
            storage.write_record(scribbles, self.sketch.document())
        settings = {} if index else {"options": self.image.options, **self._settings}
        scribbles = scribbles or self.sketch.location
        return Session(self.image.handle.name, scribbles, index or self._location, **settings)

    def start(self) -> None:
        """Prepare the picture, open or build the index, and solve. After `cancel`, it resumes."""
        self._submit(self._solver, self._open)
        self.solve()

    def cancel(self) -> None:
        """Stop all work at its next tile."""
        self._cancellations += 1

    def close(self) -> None:
        """Cancel, and let the threads end."""
        self.cancel()
        for pool in (self._solver, self._exporter):
            pool.shutdown(wait=False, cancel_futures=True)

    def solve(self, mode: Mode = "classes") -> None:
        """Show the result of the strokes as they are now. This supersedes any earlier call."""
        self._edits, self.mode = self._edits + 1, mode
        document = self.sketch.document()
        self._submit(
            self._solver, lambda progress: self._show(document, mode, progress), self._edits
        )

    def toggle(self, quantity: str, is_on: bool) -> None:
        """Show or hide confidence or unfamiliarity."""
        self.extras = self.extras | {quantity} if is_on else self.extras - {quantity}
        self._submit(self._solver, lambda _: self._show_extra(quantity))

    def next_place(self) -> None:
        """Report the next place worth a stroke."""
        self._submit(self._solver, self._next_place)

    def export(self, path: storage.PathLike, overwrite: bool = False) -> None:
        """Write the result of the strokes as they are now."""
        document, mode = self.sketch.document(), self.mode

        def write(progress: Progress) -> None:
            result = self._solver.submit(self._segment, document, mode, progress).result()
            result.save(path, overwrite=overwrite, progress=progress)
            progress(Note(f"Wrote {path}"))

        self._submit(self._exporter, write)

    def command(self, path: storage.PathLike) -> str:
        """Return the shell command that writes what `export` does."""
        words = ["tiledseg", "segment", self.image.handle.name, self.sketch.location]
        words += ["-o", storage.locate(path), "--index", self._location]
        given: dict[str, Any] = {**self.image.options, **self._settings, "mode": self.mode}
        for name, value in given.items():
            if value not in (None, "classes"):
                words.append(f"--{name}={','.join(map(str, np.atleast_1d(value).tolist()))}")
        return shlex.join(words)

    def _submit(
        self, pool: ThreadPoolExecutor, work: Callable[[Progress], None], edit: int | None = None
    ) -> None:
        cancellations = self._cancellations

        def progress(event: Any) -> None:
            if cancellations != self._cancellations or edit not in (None, self._edits):
                raise _CancelledError
            if event is not None:
                self.events.put(event)

        def run() -> None:
            try:
                progress(None)
                work(progress)
            except _CancelledError:
                if cancellations != self._cancellations:
                    self.events.put(Note("Cancelled. Finished tiles are kept for next time."))
            except (TiledsegError, OSError) as error:
                self.events.put(Note(f"Error: {with_flags(error)}"))
            except Exception as error:  # On a thread it would otherwise vanish.
                self.events.put(Note(f"Unexpected error: {error!r}"))

        self._pending.append(pool.submit(run))

    def _open(self, progress: Progress) -> None:
        if not self._has_picture:
            self.events.put(Picture(image_pyramid(self.image, progress)))
            self._has_picture = True
        if self._index is None:
            self._with_index(lambda index: index.id_pyramid(progress), progress)
            progress(Note("Draw strokes of at least two classes."))

    def _with_index(self, work: Callable[[Index], Any], progress: Progress) -> Any:
        settings: Any = {"rebuild": self._may_rebuild, **self._settings, "verify": False}
        self._index, outcome = with_index(work, self.image, self._location, progress, **settings)
        return outcome

    def _segment(self, document: Any, mode: Mode, progress: Progress) -> Result:
        def work(index: Index) -> Result:
            index.id_pyramid(progress)
            return index.segment(document, mode=mode, progress=progress)

        if self._index is not None:
            with contextlib.suppress(StaleIndexError, DamagedIndexError):
                return work(self._index)
        return self._with_index(work, progress)

    def _show(self, document: Any, mode: Mode, progress: Any) -> None:
        self._result, self._places_visited = None, 0
        if len({mark.name for mark in self.sketch.marks}) < 2:
            progress(Shown("labels", []))
            progress(Areas({}))
        else:
            self._result = result = self._segment(document, mode, progress)
            if pixels := result.estimated_pixels():
                progress(Shown("labels", result.pyramid, result.classes))
                text = "about {:.1%} (estimate)"
            else:
                levels, areas = exact_pyramid(result, progress)  # Objects mode has no look-up.
                progress(Shown("labels", levels, result.classes))
                pixels, text = {area.label.name: area.pixels for area in areas}, "{:.1%}"
            total = max(sum(pixels[c.name] for c in result.classes if c.counts_in_percentages), 1)
            counted = (c.name for c in result.classes if c.counts_in_percentages)
            progress(Areas({name: text.format(pixels[name] / total) for name in counted}))
            progress(Note("The labels are up to date."))
        for quantity in self.extras:
            self._show_extra(quantity)

    def _show_extra(self, quantity: str) -> None:
        wanted = self._result if quantity in self.extras else None
        if wanted and quantity == "confidence" and self.mode == "objects":
            self.events.put(Note("Confidence is shown in classes mode only."))
            wanted = None
        self.events.put(Shown(quantity, wanted.pyramid_of(quantity) if wanted else []))

    def _next_place(self, progress: Any) -> None:
        if self._result is None or not len(places := self._result.places):
            progress(Note("No place stands out as unfamiliar." if self._result else "Draw first."))
            return
        number, self._places_visited = self._places_visited % len(places), self._places_visited + 1
        progress(Place(places[number]))
        progress(Note(f"Place {number + 1} of {len(places)} that are least like any stroke."))


def _own_strokes(image: Image) -> str:
    """Keep strokes beside their image, where no other image's can be taken for them."""
    name = f"{storage.split(image.handle.name)[1]}.strokes.geojson"
    folder = storage.split(image.handle.name)[0]
    if storage.is_remote(folder) or not storage.is_writable(folder):
        return f"{digest(folder)[:8]}-{name}"
    return os.path.join(folder, name)
