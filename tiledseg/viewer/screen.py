"""What is shown of a result: one quantity, made exact where the user looks."""

import time
from collections.abc import Callable

from tiledseg.progress import Note
from tiledseg.results.result import Result
from tiledseg.viewer.events import Place, Refined, Shown
from tiledseg.viewer.refining import RefiningPyramid, Viewport
from tiledseg.viewer.work import Report

_TIME_TO_DRAW = 0.25  # Seconds for new labels to reach the screen, before refining takes the cores.


class Screen:
    """The latest `result`, if there is one. `submit` is like `Work.submit`."""

    def __init__(self, submit: Callable[[str, Callable[[Report], None], str | None], None]) -> None:
        self.result: Result | None = None
        self._submit = submit
        self._quantity = "labels"
        self._class_name: str | None = None
        self._viewport: Viewport | None = None
        self._pyramid: RefiningPyramid | None = None
        self._places_visited = 0

    def take(self, result: Result | None, progress: Report) -> None:
        """Show another result. This is for work that is in the lane "solve"."""
        self.result = result
        self._places_visited = 0
        self._show(progress)

    def show(self, quantity: str, name: str | None = None) -> None:
        """Show the labels, another quantity, or the probabilities of the class of that name."""
        self._quantity = quantity
        self._class_name = name
        self._submit("solve", self._show, "show")

    def look_at(self, viewport: Viewport) -> None:
        """Make what is on the screen exact."""
        if viewport != self._viewport:
            self._viewport = viewport
            self._refine()

    def next_place(self) -> None:
        """Report the next place worth a stroke."""
        self._submit("solve", self._next_place, None)

    def _show(self, progress: Report) -> None:
        quantity = self._quantity
        name = self._class_name
        result = self.result
        names = [entry.name for entry in result.classes] if result else []
        if result is None or (name is not None and name not in names):
            self._pyramid = None
            return progress(Shown(quantity))
        plane = None if name is None else names.index(name)
        pyramid = RefiningPyramid(result, quantity, plane, earlier=self._pyramid)
        if view := self._viewport:
            pyramid.refine(view, progress, lambda: None, only_quickly=True)
        progress(Shown(quantity, pyramid, result.classes))
        self._pyramid = pyramid
        self._refine(is_new=True)

    def _refine(self, is_new: bool = False) -> None:
        def refine(progress: Report) -> None:
            pyramid = self._pyramid
            view = self._viewport
            if not (pyramid and view) or pyramid.is_exact(view):
                return
            if is_new:
                time.sleep(_TIME_TO_DRAW)
            pyramid.refine(view, progress, lambda: progress(Refined()))

        self._submit("refine", refine, "refine")

    def _next_place(self, progress: Report) -> None:
        result = self.result
        if result is None or not len(result.places):
            return progress(Note("No place stands out as unfamiliar or doubtful."))
        places = result.places
        number = self._places_visited % len(places)
        self._places_visited += 1
        *leading, y, x = places[number].tolist()
        time_point = leading[0] if result.times else result.image.time
        z = leading[-1] if result.grid.ndim == 3 else 0
        progress(Place(time_point, z, y, x))
        progress(Note(f"Place {number + 1} of {len(places)} that are most worth a stroke."))
