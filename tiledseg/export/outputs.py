"""Writing a result's outputs: all checked first, and placed only when all are complete."""

import contextlib
import dataclasses
import functools
import math
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.box import Tiling
from tiledseg.classes import LabelClass, find_class
from tiledseg.errors import InputError
from tiledseg.export.polygons import trace_outlines
from tiledseg.export.rasters import Pass, Rasters, remove_rasters
from tiledseg.io import storage
from tiledseg.io.destination import Destination, refuse_overlap
from tiledseg.io.image import Image
from tiledseg.io.outputs import format_of, geojson, object_table
from tiledseg.io.outputs.base import ClassArea, Export
from tiledseg.label.segmentation import LabelledFrame
from tiledseg.measuring.areas import WHOLE, class_areas
from tiledseg.measuring.objects import ObjectFiles, Objects
from tiledseg.options.groups import OutputOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import current_client
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.indexing.ids import ComputedIds
from tiledseg.quantities import QUANTITIES

_MOST_STAGED_LOCALLY = 2**28  # Pixels. So few take seconds to label again after a kill.
_WITHOUT_PYRAMID = (".csv", ".parquet", ".geojson", ".gpkg", ".png")


@dataclass(frozen=True)
class Outputs:
    """What to write.

    Attributes
    ----------
    contents : list of (str, str)
        Each location, and what goes there: the name of a quantity, ``places`` or ``instances``.
    overwrite : bool
    split : sequence of str
    sharded : bool
    """

    contents: list[tuple[str, str]]
    overwrite: bool = False
    split: Sequence[str] = ()
    sharded: bool = False

    @classmethod
    def of(
        cls, labels: Sequence[storage.PathLike], others: OutputOptions, overwrite: bool
    ) -> "Outputs":
        """Make outputs of the paths of the labels, and of the options for the rest."""
        contents = [(storage.locate(path), "labels") for path in labels]
        for name, paths in others.files().items():
            contents += [(storage.locate(path), name) for path in paths]
        return cls(contents, overwrite, others.split or (), others.sharded)

    @property
    def locations(self) -> list[str]:
        """All that will be written."""
        return [location for location, _ in self.contents]

    def check(self, image: Image, classes: Sequence[LabelClass], inputs: Sequence[str]) -> None:
        """Refuse anything that could not be written, before any work and without touching it."""
        if not self.contents:
            raise InputError("name at least one output")
        if self.split and all(name != "instances" for _, name in self.contents):
            raise InputError("`split=` parts the objects of `instances=`; give that too")
        if self.sharded and not any(map(_is_zarr, self.locations)):
            raise InputError("`sharded=True` is for outputs that end in .zarr")
        classes_to_split(self.split if classes else (), classes)
        for number, (location, name) in enumerate(self.contents):
            if problem := _problem(location, name, image, classes):
                raise InputError(f"{location}: {problem}")
            if location in self.locations[:number]:
                raise InputError(f"{location} is named twice as an output")
            refuse_overlap(location, self.locations[:number])
            Destination(location).check(self.overwrite, inputs)


def _is_zarr(location: str) -> bool:
    return location.lower().endswith(".zarr")


def classes_to_split(names: Sequence[str], classes: Sequence[LabelClass]) -> list[LabelClass]:
    """Return the classes of these names, or refuse one that has no objects."""
    found = [find_class(name, classes, "split") for name in names]
    if ignored := [entry.name for entry in found if not entry.counts_in_percentages]:
        raise InputError(f"`split=` names {ignored[0]}, but a class that ends in * has no objects")
    return found


def _table_suffix(location: str, name: str) -> str | None:
    suffix = os.path.splitext(location)[1].lower()
    return suffix if name == "instances" and suffix in object_table.SUFFIXES else None


def _problem(location: str, name: str, image: Image, classes: Sequence[LabelClass]) -> str | None:
    if suffix := _table_suffix(location, name):
        if suffix == ".parquet":
            object_table.parquet()
        return None
    kind = format_of(location)
    if name == "places":
        return None if location.lower().endswith(".geojson") else "places are written as .geojson"
    is_byte = name in QUANTITIES and QUANTITIES[name].full_scale is not None
    if name != "labels" and not (kind.is_raster and (is_byte or kind.holds_floats)):
        tables = ".csv, .parquet, " * (name == "instances")
        return f"{name} is written as {tables}.zarr{', .png' * is_byte} or .tif"
    return kind.objection(image, classes)


@dataclass(frozen=True)
class Labelling:
    """A result, as `save` needs it.

    `remember` is told what the pass found, which `find_places` can then use.
    """

    image: Image
    frames: Sequence[LabelledFrame]
    tiles: Tiling
    inputs: Sequence[str]
    remember: Callable[[Pass], None]
    find_places: Callable[[], np.ndarray]


def save(outputs: Outputs, labelling: Labelling, executor: Executor) -> list[ClassArea]:
    """Compute every tile once, write each output from that, and return the class areas."""
    outputs.check(labelling.image, labelling.frames[0].classes, labelling.inputs)
    destinations = [Destination(location) for location in outputs.locations]
    with contextlib.ExitStack() as stack:
        for destination in destinations:
            stack.enter_context(destination.claimed())
            destination.check(
                outputs.overwrite, labelling.inputs
            )  # Another run may just have finished.
            if destination is destinations[0] or _is_zarr(destination.location):
                require_shared(
                    destination.staging_folder, labelling.frames[0].source.chunked.locations
                )
        folder, size = (
            destinations[0].staging_folder,
            math.prod(labelling.tiles.shape) * len(labelling.frames),
        )
        if storage.is_remote(folder) and size <= _MOST_STAGED_LOCALLY and not current_client():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        write, areas = _compute(outputs, labelling, folder, executor)
        publishers = []
        for destination, (location, name) in zip(destinations, outputs.contents, strict=True):
            draft = destination.draft
            if storage.is_remote(location) and _is_zarr(location):
                # An object store cannot rename, so a draft would only have to be copied again.
                fill = functools.partial(write, location, name)
                publishers.append(functools.partial(destination.publish_in_place, fill))
                continue
            if storage.is_remote(location):
                draft = f"{stack.enter_context(tempfile.TemporaryDirectory())}/draft"
            write(location, name, draft)
            publishers.append(functools.partial(destination.publish, draft))
        for publish in publishers:
            publish()
        remove_rasters(f"{folder}/rasters", labelling.tiles, executor)
    return areas


def _compute(
    outputs: Outputs, labelling: Labelling, folder: str, executor: Executor
) -> tuple[Callable[[str, str, str], None], list[ClassArea]]:
    """Do the work that outputs share. Return what writes one of them to a draft, and the areas."""
    image, first, is_movie = labelling.image, labelling.frames[0], labelling.image.times is not None
    wanted = {name for _, name in outputs.contents}
    names = [name for name in QUANTITIES if name in wanted or name == "labels"]
    # An index can look its subsample up, where a model would need a second pass.
    takes_subsample = "places" in wanted and isinstance(first.source, ComputedIds)
    rasters = Rasters(
        f"{folder}/rasters", labelling.frames, is_movie, labelling.tiles, names, takes_subsample
    )
    labelling.remember(done := rasters.compute(executor))
    shown = {name for at, name in outputs.contents if not at.lower().endswith(_WITHOUT_PYRAMID)}
    dataclasses.replace(rasters, names=[n for n in names if n in shown]).build_pyramids(executor)
    pyramids = {name: rasters.pyramid(name) for name in names}
    places = labelling.find_places() if "places" in wanted else np.empty((0, 4), np.intp)
    objects, counts = None, None
    if "instances" in wanted:
        split = classes_to_split(outputs.split, first.classes)
        files = ObjectFiles(
            f"{folder}/objects", pyramids["labels"], labelling.frames, split, "instances" in shown
        )
        counts = (objects := Objects(files, is_movie, executor)).counts()
        if files.keeps_raster:
            pyramids["instances"] = objects.pyramid(executor)
    regions = first.regions.names if first.regions else ()

    def rows(frame: int, region: int) -> list[ClassArea]:
        name = None if region == WHOLE else regions[region]
        time = image.times[frame] if image.times else None
        found = None if counts is None else counts[frame, region]
        return class_areas(done.sums[frame, region], found, labelling.frames[frame], name, time)

    frames = range(len(labelling.frames))
    areas = [a for f in frames for r in range(len(regions)) or [WHOLE] for a in rows(f, r)]
    totals = [rows(frame, WHOLE) for frame in frames]
    outlines = functools.partial(trace_outlines, pyramids["labels"], image, first.classes, executor)

    def write(location: str, name: str, draft: str) -> None:
        if objects is not None and (suffix := _table_suffix(location, name)):
            texts = [*regions, *(entry.name for entry in first.classes)]
            return object_table.write(objects.batches(), draft, suffix, texts)
        pyramid = pyramids.get(name, pyramids["labels"])
        export = Export(
            image,
            name,
            pyramid,
            first.classes,
            areas,
            totals,
            outlines,
            executor.map,
            places,
            outputs.sharded,
        )
        (geojson.write_places if name == "places" else format_of(location).write)(export, draft)

    return write, areas
