"""What is done to labels once they are predicted: regions, clean-up, edits and colours."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from tiledseg.algorithms.morphology.cleanup import Cleanup
from tiledseg.classes import (
    IGNORED,
    MAX_CLASSES,
    LabelClass,
    default_colour,
    find_class,
    plain_spelling,
    recoloured,
)
from tiledseg.errors import InputError
from tiledseg.io import geo
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.io.scribbles.regions import Regions
from tiledseg.pipeline.predict.segmentation import Segmentation
from tiledseg.pipeline.strokes.frames import strokes_by_time
from tiledseg.pipeline.strokes.strokes import Strokes
from tiledseg.progress import Progress

Sizes = float | Mapping[str, float]


class ResultOptions(TypedDict, total=False):
    """What to do to the predicted labels.

    Sizes are in square micrometres, square metres on a map, or else pixels; in a volume, they are
    volumes. A single size is for all classes, and a mapping is by class name.

    Attributes
    ----------
    regions : path or parsed GeoJSON
        Label only inside these polygons, and measure each of them.
    region_field : str
        The property that names a region; by default its name, or else its class.
    min_area : float or mapping
        Smaller components take the class around them.
    fill_holes : float or mapping
        Smaller holes in a class take that class. A single size skips classes that end in ``*``.
    edits : path, array or parsed GeoJSON
        Read like scribbles. They set the labels last of all, and teach nothing.
    colours : mapping
        By class name: a name such as ``"red"``, ``"#rrggbb"``, or three numbers from 0 to 255.
    """

    regions: Any
    region_field: str | None
    min_area: Sizes | None
    fill_holes: Sizes | None
    edits: Any
    colours: Mapping[str, Any] | None


def take_result_options(options: dict[str, Any]) -> Any:
    """Remove the `ResultOptions` from keywords, and return those that are set."""
    taken = {name: options.pop(name, None) for name in ResultOptions.__annotations__}
    return {name: value for name, value in taken.items() if value is not None}


@dataclass(frozen=True)
class Finishing:
    """`ResultOptions` that have been read and checked.

    Attributes
    ----------
    classes : tuple of LabelClass
        In their colours, and followed by those that only the edits have.
    regions : Regions or None
    cleanup : Cleanup or None
    edits : dict of Strokes
        By time point.
    added : int
        How many classes only the edits have.
    """

    classes: tuple[LabelClass, ...]
    regions: Regions | None = None
    cleanup: Cleanup | None = None
    edits: dict[int, Strokes] = dataclasses.field(default_factory=dict)
    added: int = 0

    @property
    def files(self) -> list[str]:
        """Those that were read."""
        parts: list[Any] = [self.regions, *self.edits.values()]
        return [part.location for part in parts if part and part.location]

    @property
    def content_hash(self) -> str:
        """A hash of all that it does."""
        edits = [(time, strokes.content_hash) for time, strokes in self.edits.items()]
        return digest(
            repr((self.classes, self.cleanup)), self.regions and self.regions.content_hash, edits
        )

    def updated(
        self, options: ResultOptions, image: Image, reading: Any, progress: Progress
    ) -> "Finishing":
        """Return this with more options. `reading` is the `ScribbleOptions`, for the edits."""
        regions, edits, classes = self.regions, self.edits, self.classes
        if options.get("regions") is not None:
            regions = Regions.read(options["regions"], image, options.get("region_field"))
            for note in regions.notes():
                progress(note)
        elif options.get("region_field"):
            raise InputError("`region_field=` needs `regions=`")
        if options.get("edits") is not None:
            found = strokes_by_time(
                options["edits"], image, reading | {"classes": None, "layer": None}, progress
            )
            edits = {}
            for time, strokes in found.items():
                classes, names = _match_edits(strokes, classes, reading.get("classes") or {})
                edits[time] = strokes.among(classes, names)
        classes = recoloured(classes, options.get("colours") or {})
        sizes = []
        for position, name in enumerate(("min_area", "fill_holes")):
            kept = dataclasses.astuple(self.cleanup)[position] if self.cleanup else ()
            given: Any = options.get(name)
            own = kept if given is None else _in_pixels(name, given, classes, image)
            sizes.append((*own, *[0.0] * (1 + len(classes) - len(own))))
        cleanup = Cleanup(*sizes) if np.any(sizes) else None
        added = self.added + len(classes) - len(self.classes)
        return Finishing(classes, regions, cleanup, edits, added)

    def apply(self, frame: Segmentation) -> Segmentation:
        """Return a frame with all of this done to it."""
        chunked = frame.source.chunked
        edits = self.edits.get(chunked.image.time)
        return dataclasses.replace(
            frame,
            classes=self.classes,
            taken_out=tuple(entry for entry in self.classes if self._is_taken_out(entry)),
            regions=self.regions,
            cleanup=self.cleanup,
            edits=edits and edits.on_chunks(chunked.chunks),
        )

    def _is_taken_out(self, entry: LabelClass) -> bool:
        is_added = entry in self.classes[len(self.classes) - self.added :]
        is_ignored = plain_spelling(entry.name) == plain_spelling(IGNORED)
        return is_ignored or (is_added and not entry.counts_in_percentages)


def _match_edits(
    edits: Strokes, classes: tuple[LabelClass, ...], pinned: Mapping[str, int]
) -> tuple[tuple[LabelClass, ...], list[str]]:
    """Return the class table with any class that the edits add, and their classes' names in it."""
    names = []
    for own in edits.classes:
        alike = [c for c in classes if c.name == own.name] or [
            c
            for c in classes
            if plain_spelling(own.name) in (plain_spelling(c.name), str(c.value), c.hex_colour)
        ]
        if not alike:
            taken = {c.value for c in classes}
            value = pinned.get(own.name, max(taken) + 1)
            is_meant = own.name in pinned or not own.counts_in_percentages
            if not is_meant or value in taken or len(classes) == MAX_CLASSES:
                raise InputError(
                    f"the edits have the class {own.name!r}, and the result has only "
                    f"{', '.join(c.name for c in classes[:12])}. To take something out, give it a "
                    "new class whose name ends in *, such as Ignore*"
                )
            is_chosen = own.colour != default_colour(own.value)
            alike = [
                LabelClass(own.name, value, own.colour if is_chosen else default_colour(value))
            ]
            classes = (*classes, alike[0])
        names.append(alike[0].name)
    return classes, names


def _in_pixels(
    option: str, given: Sizes, classes: Sequence[LabelClass], image: Image
) -> tuple[float, ...]:
    if isinstance(given, Mapping):
        by_class = {find_class(name, classes, option): size for name, size in given.items()}
    else:
        by_class = {c: given for c in classes if option == "min_area" or c.counts_in_percentages}
    for size in by_class.values():
        if not (isinstance(size, int | float | np.number) and 0 <= size < np.inf):
            raise InputError(f"`{option}=` must be 0 or more, not {size!r}")
    pixel = geo.typical_pixel_measure(image.grid)
    # Rounding keeps a component of exactly the given size, whatever the error of the division.
    return (0.0, *(round(float(by_class.get(entry, 0)) / pixel, 6) for entry in classes))
