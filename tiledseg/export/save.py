"""Writing a result's outputs: all checked first, and placed only when all are complete."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Callable

import numpy as np

from tiledseg.export.outputs import Output, Outputs, classes_to_split
from tiledseg.export.polygons import trace_outlines
from tiledseg.export.rasters import Rasters, remove_rasters
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.outputs import format_of, geojson, object_table
from tiledseg.io.outputs.base import ClassArea, Export
from tiledseg.label.image import LabelledImage
from tiledseg.measuring.areas import WHOLE, class_areas
from tiledseg.measuring.objects import ObjectFiles, Objects
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import current_client
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.indexing.ids import ComputedIds
from tiledseg.progress import Progress
from tiledseg.quantities import QUANTITIES

_MOST_STAGED_LOCALLY = 2**28  # Pixels. So few take seconds to label again after a kill.
_WITHOUT_PYRAMID = (".csv", ".parquet", ".geojson", ".gpkg", ".png")


def save(outputs: Outputs, labelled: LabelledImage, progress: Progress) -> list[ClassArea]:
    """Compute every tile once, write each output from that, and return the class areas."""
    outputs.check(labelled.image, labelled.finishing.classes, labelled.inputs)
    executor = Executor(progress)
    destinations = {output: Destination(output.location) for output in outputs.files}
    with contextlib.ExitStack() as stack:
        for output, destination in destinations.items():
            stack.enter_context(destination.claimed())
            # Another run may just have finished.
            destination.check(outputs.overwrite, labelled.inputs)
            if output == outputs.files[0] or output.is_zarr:
                require_shared(destination.staging_folder, labelled.chunked.locations)

        folder = destinations[outputs.files[0]].staging_folder
        pixels = math.prod(labelled.chunked.chunks.shape) * len(labelled.frames)
        if storage.is_remote(folder) and pixels <= _MOST_STAGED_LOCALLY and not current_client():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        staged = _Staged(outputs, labelled, folder, executor)

        publishers: list[Callable[[], None]] = []
        for output, destination in destinations.items():
            is_remote = storage.is_remote(output.location)
            if is_remote and output.is_zarr:
                # An object store cannot rename, so a draft would only have to be copied again.
                fill = functools.partial(staged.write, output)
                publishers.append(functools.partial(destination.publish_in_place, fill))
                continue
            draft = destination.draft
            if is_remote:
                draft = f"{stack.enter_context(tempfile.TemporaryDirectory())}/draft"
            staged.write(output, draft)
            publishers.append(functools.partial(destination.publish, draft))
        for publish in publishers:
            publish()
        remove_rasters(staged.rasters.location, staged.rasters.tiles, executor)
    return staged.areas


class _Staged:
    """The work that all outputs share, done in `folder`: rasters, places, objects and areas."""

    def __init__(
        self, outputs: Outputs, labelled: LabelledImage, folder: str, executor: Executor
    ) -> None:
        self._outputs = outputs
        self._labelled = labelled
        self._executor = executor
        regions = labelled.finishing.regions
        self._region_names = regions.names if regions else ()
        wanted = outputs.contents
        with_pyramid = {
            output.content
            for output in outputs.files
            if not output.location.lower().endswith(_WITHOUT_PYRAMID)
        }
        is_movie = labelled.image.times is not None
        quantities = [name for name in QUANTITIES if name in wanted or name == "labels"]
        # An index can look its subsample up, where a model would need a second pass.
        takes_subsample = "places" in wanted and isinstance(labelled.frames[0].source, ComputedIds)

        self.rasters = Rasters(
            f"{folder}/rasters",
            labelled.frames,
            is_movie,
            labelled.tiles,
            quantities,
            takes_subsample,
        )
        self._pass = self.rasters.compute(executor)
        if self._pass.subsample:
            labelled.remember(self._pass.figures, self._pass.subsample)
        self.rasters.build_pyramids([name for name in quantities if name in with_pyramid], executor)
        self._pyramids = {name: self.rasters.pyramid(name) for name in quantities}
        self._places = labelled.places() if "places" in wanted else np.empty((0, 4), np.intp)

        self._objects: Objects | None = None
        self._counts: np.ndarray | None = None
        if "instances" in wanted:
            files = ObjectFiles(
                f"{folder}/objects",
                self._pyramids["labels"],
                labelled.frames,
                split=classes_to_split(outputs.split, labelled.finishing.classes),
                keeps_raster="instances" in with_pyramid,
            )
            self._objects = Objects(files, is_movie, executor)
            self._counts = self._objects.counts()
            if files.keeps_raster:
                self._pyramids["instances"] = self._objects.pyramid(executor)

        self.areas: list[ClassArea] = []
        self._totals: list[list[ClassArea]] = []
        for number in range(len(labelled.frames)):
            self._totals.append(self._areas_in(number, WHOLE))
            for region in range(len(self._region_names)) or [WHOLE]:
                self.areas += self._areas_in(number, region)

    def write(self, output: Output, draft: str) -> None:
        """Write one output to the location `draft`."""
        image = self._labelled.image
        classes = self._labelled.finishing.classes
        if self._objects is not None and output.table_suffix:
            texts = [*self._region_names, *(entry.name for entry in classes)]
            object_table.write(self._objects.batches(), draft, output.table_suffix, texts)
            return
        labels = self._pyramids["labels"]
        export = Export(
            image=image,
            quantity=output.content,
            pyramid=self._pyramids.get(output.content, labels),
            classes=classes,
            areas=self.areas,
            totals=self._totals,
            outlines=functools.partial(trace_outlines, labels, image, self._executor),
            map=self._executor.map,
            places=self._places,
            sharded=self._outputs.sharded,
        )
        if output.content == "places":
            geojson.write_places(export, draft)
        else:
            format_of(output.location).write(export, draft)

    def _areas_in(self, frame_number: int, region: int) -> list[ClassArea]:
        times = self._labelled.image.times
        return class_areas(
            tallies=self._pass.sums[frame_number, region],
            counts=None if self._counts is None else self._counts[frame_number, region],
            frame=self._labelled.frames[frame_number],
            region=None if region == WHOLE else self._region_names[region],
            time=times[frame_number] if times else None,
        )
