"""Writing a result's outputs: all checked first, and placed only when all are complete."""

import contextlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.box import Tiling
from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.destination import Destination, refuse_overlap
from tiledseg.io.outputs import format_of, geojson
from tiledseg.io.outputs.base import ClassArea, Export
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.export.polygons import trace_outlines
from tiledseg.pipeline.export.rasters import Rasters
from tiledseg.pipeline.indexing.ids import ComputedIds
from tiledseg.pipeline.predict.segmentation import Segmentation
from tiledseg.pipeline.predict.suggestions import Subsample
from tiledseg.quantities import QUANTITIES


@dataclass(frozen=True)
class Outputs:
    """What to write. The arguments of `of` are those of `Result.save`.

    Attributes
    ----------
    contents : list of (str, str)
        Each location, and what goes there: the name of a quantity, or ``places``.
    overwrite : bool
    min_area : float
    """

    contents: list[tuple[str, str]]
    overwrite: bool = False
    min_area: float = 0.0

    @classmethod
    def of(
        cls,
        *labels: storage.PathLike,
        overwrite: bool = False,
        min_area: float = 0.0,
        **others: storage.PathLike | None,
    ) -> "Outputs":
        """Make outputs of paths as users give them."""
        if unknown := set(others) - {*QUANTITIES, "places"}:
            raise TypeError(f"unknown option: {', '.join(sorted(unknown))}")
        named = [*((path, "labels") for path in labels), *((p, n) for n, p in others.items() if p)]
        return cls([(storage.locate(path), name) for path, name in named], overwrite, min_area)

    @property
    def locations(self) -> list[str]:
        """All that will be written."""
        return [location for location, _ in self.contents]

    def check(self, grid: Grid, classes: Sequence[LabelClass], inputs: Sequence[str]) -> None:
        """Refuse anything that could not be written, before any work and without touching it."""
        if not self.contents:
            raise InputError("name at least one output")
        if not 0 <= self.min_area < np.inf:
            raise InputError(f"`min_area=` must be 0 or more, not {self.min_area}")
        for number, (location, name) in enumerate(self.contents):
            kind = format_of(location)
            if name == "places" and not location.lower().endswith(".geojson"):
                raise InputError(f"{location}: places are written as .geojson")
            if name not in ("labels", "places"):
                is_byte = QUANTITIES[name].full_scale is not None
                if not kind.is_raster or not (is_byte or kind.holds_floats):
                    raise InputError(
                        f"{location}: {name} is written as .zarr{', .png' * is_byte} or .tif"
                    )
            if objection := kind.objection(grid, classes):
                raise InputError(f"{location}: {objection}")
            if location in self.locations[:number]:
                raise InputError(f"{location} is named twice as an output")
            refuse_overlap(location, self.locations[:number])
            Destination(location).check(self.overwrite, inputs)


def save(
    outputs: Outputs,
    segmentation: Segmentation,
    tiles: Tiling,
    inputs: Sequence[str],
    find_places: Callable[[Subsample | None], np.ndarray],
    executor: Executor,
) -> list[ClassArea]:
    """Compute every tile once, write each output from that, and return the class areas.

    `find_places` is given the subsample that the pass took, if it took one.
    """
    chunked, classes = segmentation.source.chunked, segmentation.classes
    grid, wanted = chunked.image.grid, {name for _, name in outputs.contents}
    outputs.check(grid, classes, inputs)
    destinations = [Destination(location) for location in outputs.locations]
    with contextlib.ExitStack() as stack:
        for destination in destinations:
            stack.enter_context(destination.claimed())
            destination.check(outputs.overwrite, inputs)  # Another run may just have finished.
            if destination is destinations[0] or format_of(destination.location).is_folder:
                require_shared(destination.staging_folder, chunked.locations)
        names = [name for name in QUANTITIES if name in wanted or name == "labels"]
        # An index can look its subsample up, where a model would need a second pass.
        takes_subsample = "places" in wanted and isinstance(segmentation.source, ComputedIds)
        folder = f"{destinations[0].staging_folder}/rasters"
        rasters = Rasters(folder, segmentation, tiles, names, takes_subsample)
        areas, subsample = rasters.compute(executor)
        places = find_places(subsample) if "places" in wanted else np.empty((0, 3), np.intp)
        labels, drafts = rasters.pyramid("labels"), []
        for destination, (location, name) in zip(destinations, outputs.contents, strict=True):
            kind, draft = format_of(location), destination.draft
            if storage.is_remote(draft) and not kind.is_folder:
                draft = f"{stack.enter_context(tempfile.TemporaryDirectory())}/draft"
            export = Export(
                chunked.image,
                name,
                labels if name == "places" else rasters.pyramid(name),
                areas,
                lambda: trace_outlines(labels, grid, classes, outputs.min_area, executor),
                executor.map,
                places,
            )
            (geojson.write_places if name == "places" else kind.write)(export, draft)
            drafts.append(draft)
        for destination, draft in zip(destinations, drafts, strict=True):
            destination.publish(draft)
    return areas
