"""Writing a result's outputs: all checked first, and placed only when all are complete."""

import contextlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.box import Box, Tiling
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.destination import Destination, refuse_overlap
from tiledseg.io.outputs import format_of, geojson
from tiledseg.io.outputs.base import ClassArea, Product
from tiledseg.pipeline.glance import Glance
from tiledseg.pipeline.labeller import Labeller
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.rendering import Rendering
from tiledseg.pipeline.runner import Runner, require_shared
from tiledseg.pipeline.tracing import trace_outlines


@dataclass(frozen=True)
class Outputs:
    """What to write.

    Attributes
    ----------
    labels : sequence of str
        Locations, whose suffixes pick the formats.
    confidence : str or None
        The location of a raster of confidence, from 1 to 255.
    overwrite : bool
    min_area : float
        The smallest region in GeoJSON: in the image's unit squared, or else in pixels.
    places : str or None
        The location of a GeoJSON of places worth a stroke, which a picture then shows too.
    """

    labels: Sequence[str]
    confidence: str | None = None
    overwrite: bool = False
    min_area: float = 0.0
    places: str | None = None

    @classmethod
    def at(
        cls,
        labels: Sequence[storage.PathLike],
        confidence: storage.PathLike | None,
        places: storage.PathLike | None,
        overwrite: bool,
        min_area: float,
    ) -> "Outputs":
        """Make outputs of paths as users give them."""
        extra, spots = (None if p is None else storage.locate(p) for p in (confidence, places))
        return cls([storage.locate(path) for path in labels], extra, overwrite, min_area, spots)

    @property
    def locations(self) -> list[str]:
        """All that will be written."""
        return [*self.labels, *filter(None, (self.confidence, self.places))]

    def check(self, grid: Grid, classes: Sequence[LabelClass], inputs: Sequence[str]) -> None:
        """Refuse anything that could not be written, before any work and without touching it."""
        if not self.locations:
            raise InputError("name at least one output")
        if not 0 <= self.min_area < np.inf:
            raise InputError(f"`min_area=` must be 0 or more, not {self.min_area}")
        if self.confidence and not format_of(self.confidence).is_raster:
            raise InputError(f"{self.confidence}: confidence is written as .zarr, .tif or .png")
        if self.places and not self.places.lower().endswith(".geojson"):
            raise InputError(f"{self.places}: places are written as .geojson")
        for number, location in enumerate(self.locations):
            if objection := format_of(location).objection(grid, classes):
                raise InputError(f"{location}: {objection}")
            if location in self.locations[:number]:
                raise InputError(f"{location} is named twice as an output")
            refuse_overlap(location, self.locations[:number])
            Destination(location).check(self.overwrite, inputs)


def save(
    outputs: Outputs,
    labeller: Labeller,
    reader: Reader,
    classes: Sequence[LabelClass],
    tiles: Tiling,
    inputs: Sequence[str],
    find_places: Callable[[list[tuple[Box, Glance]]], np.ndarray],
    runner: Runner,
) -> list[ClassArea]:
    """Label every tile once, write each output from that, and return the class areas.

    `find_places` is given the labeller's glances, if places are wanted.
    """
    grid = reader.image.grid
    outputs.check(grid, classes, inputs)
    destinations = [Destination(location) for location in outputs.locations]
    with contextlib.ExitStack() as stack:
        for destination in destinations:
            stack.enter_context(destination.claimed())
            destination.check(outputs.overwrite, inputs)  # Another run may just have finished.
            if destination is destinations[0] or format_of(destination.location).is_folder:
                require_shared(destination.workshop, reader.locations)
        rendering = Rendering.at(
            f"{destinations[0].workshop}/rendering",
            labeller,
            grid,
            classes,
            reader.chunks,
            tiles,
            outputs.confidence is not None,
        )
        areas, glances = rendering.compute(runner)
        places = find_places(glances) if outputs.places else np.empty((0, 3), np.intp)
        labels, drafts = rendering.pyramids[0], []
        for destination in destinations:
            kind, draft = format_of(destination.location), destination.draft
            if storage.is_remote(draft) and not kind.is_folder:
                draft = f"{stack.enter_context(tempfile.TemporaryDirectory())}/draft"
            is_confidence = destination.location == outputs.confidence
            product = Product(
                reader.image,
                rendering.pyramids[is_confidence],
                () if is_confidence else areas,
                lambda: trace_outlines(labels, grid, classes, outputs.min_area, runner),
                runner.map,
                places,
            )
            (geojson.write_places if destination.location == outputs.places else kind.write)(
                product, draft
            )
            drafts.append(draft)
        for destination, draft in zip(destinations, drafts, strict=True):
            destination.publish(draft)
    return areas
