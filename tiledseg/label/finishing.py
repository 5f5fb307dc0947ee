"""What is done to labels once they are predicted: regions, clean-up, edits and colours."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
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
from tiledseg.drawn.edits import Edits, read_edits
from tiledseg.drawn.regions import Regions
from tiledseg.drawn.strokes import Strokes
from tiledseg.errors import InputError
from tiledseg.io import geo
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.label.segmentation import Segmentation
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
    edits : path, list of paths, array or parsed GeoJSON
        Read like scribbles. They set the labels last of all, and teach nothing. One that names no
        frame holds for all frames.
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
    predicted : tuple of LabelClass
        The classes of the strokes or the model.
    regions : Regions or None
    edits : tuple of Edits
        Their strokes have the table `classes`.
    added : tuple of LabelClass
        The classes that only the edits have.
    colours : mapping
    min_area, fill_holes : float, mapping or None
        As they were given.
    pixel_measure : float
        The size of a pixel in their unit.
    """

    predicted: tuple[LabelClass, ...]
    regions: Regions | None = None
    edits: tuple[Edits, ...] = ()
    added: tuple[LabelClass, ...] = ()
    colours: Mapping[str, Any] | None = None
    min_area: Sizes | None = None
    fill_holes: Sizes | None = None
    pixel_measure: float = 1.0

    @cached_property
    def classes(self) -> tuple[LabelClass, ...]:
        """All classes, in their colours."""
        return recoloured(self.predicted + self.added, self.colours or {})

    @cached_property
    def cleanup(self) -> Cleanup | None:
        """The sizes in pixels, if there are any."""
        specks = _in_pixels("min_area", self.min_area, self.classes, self.pixel_measure)
        holes = _in_pixels("fill_holes", self.fill_holes, self.classes, self.pixel_measure)
        return Cleanup(specks, holes, self._protected()) if any(specks + holes) else None

    @property
    def files(self) -> list[str]:
        """Those that were read."""
        parts = [self.regions, *(edits.strokes for edits in self.edits)]
        return [part.location for part in parts if part and part.location]

    @property
    def content_hash(self) -> str:
        """A hash of all that it does."""
        edits = [(one.time or 0, one.strokes.content_hash) for one in self.edits]
        return digest(
            repr((self.classes, self.cleanup)), self.regions and self.regions.content_hash, edits
        )

    def updated(
        self, options: ResultOptions, image: Image, reading: Any, progress: Progress
    ) -> "Finishing":
        """Return this with other options, where None takes one off.

        `reading` is the `ScribbleOptions`, for the edits.
        """
        plain: Any = {
            k: v for k, v in options.items() if k in ("min_area", "fill_holes", "colours")
        }
        new = dataclasses.replace(self, **plain)
        if new.min_area is not None or new.fill_holes is not None:
            new = dataclasses.replace(new, pixel_measure=geo.typical_pixel_measure(image.grid))
        if options.get("region_field") and options.get("regions") is None:
            raise InputError("`region_field=` needs `regions=`")
        if "regions" in options:
            new = dataclasses.replace(new, regions=_regions_of(options, image, progress))
        if "edits" in options:
            new = new._with_edits(options["edits"], image, reading, progress)
        if "regions" in options or "edits" in options:
            for edits in new.edits:
                edits.require_effect(image, new.regions)
        new.cleanup  # noqa: B018  It refuses bad sizes and colours.
        return new

    def apply(self, frame: Segmentation) -> Segmentation:
        """Return a frame with all of this done to it."""
        chunked = frame.source.chunked
        own = (edits for edits in self.edits if edits.time in (None, chunked.image.time))
        return dataclasses.replace(
            frame,
            classes=self.classes,
            taken_out=tuple(filter(self._is_taken_out, self.classes)),
            regions=self.regions,
            cleanup=self.cleanup,
            edits=tuple(edits.strokes.on_chunks(chunked.chunks) for edits in own),
        )

    def _with_edits(
        self, given: Any, image: Image, reading: Any, progress: Progress
    ) -> "Finishing":
        classes, matched = self.predicted, []
        options = reading | {"classes": None, "layer": None}
        for edits in [] if given is None else read_edits(given, image, options, progress):
            classes, names = _match_edits(edits.strokes, classes, reading.get("classes") or {})
            matched.append(dataclasses.replace(edits, strokes=edits.strokes.among(classes, names)))
        return dataclasses.replace(self, edits=tuple(matched), added=classes[len(self.predicted) :])

    def _is_taken_out(self, entry: LabelClass) -> bool:
        is_added = entry in self.classes[len(self.predicted) :]
        is_ignored = plain_spelling(entry.name) == plain_spelling(IGNORED)
        return is_ignored or (is_added and not entry.counts_in_percentages)

    def _protected(self) -> tuple[int, ...]:
        """Return the classes, from 1, that a size for all classes may erase by mistake."""
        sizes = [given for given in (self.min_area, self.fill_holes) if given]
        by_name = [given for given in sizes if isinstance(given, Mapping)]
        if len(by_name) == len(sizes):
            return ()
        named = {find_class(name, self.classes, "min_area") for one in by_name for name in one}
        return tuple(n for n, entry in enumerate(self.classes, 1) if entry not in named)


def _regions_of(options: ResultOptions, image: Image, progress: Progress) -> Regions | None:
    if options["regions"] is None:
        return None
    regions = Regions.read(options["regions"], image, options.get("region_field"))
    for note in regions.notes():
        progress(note)
    return regions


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
    option: str, given: Sizes | None, classes: Sequence[LabelClass], pixel: float
) -> tuple[float, ...]:
    if given is None:
        by_class = {}
    elif isinstance(given, Mapping):
        by_class = {find_class(name, classes, option): size for name, size in given.items()}
    else:
        by_class = {c: given for c in classes if option == "min_area" or c.counts_in_percentages}
    for size in by_class.values():
        if not (isinstance(size, int | float | np.number) and 0 <= size < np.inf):
            raise InputError(f"`{option}=` must be 0 or more, not {size!r}")
    # Rounding keeps a component of exactly the given size, whatever the error of the division.
    return (0.0, *(round(float(by_class.get(entry, 0)) / pixel, 6) for entry in classes))
