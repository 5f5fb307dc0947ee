"""The work that all of a result's outputs share: rasters, places, objects, areas and checks."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tiledseg.drawn.checks import region_hashes, regions_hash
from tiledseg.export.check_points import Candidates, Sampled, draw_points
from tiledseg.export.objects import count_objects, describing_of, write_objects
from tiledseg.export.outputs import Output, Outputs
from tiledseg.export.polygons import trace_outlines
from tiledseg.export.rasters import Pass, Rasters
from tiledseg.io import storage
from tiledseg.io.outputs import check_points, format_of, geojson
from tiledseg.io.outputs.areas import as_csv, change_rows
from tiledseg.io.outputs.base import Export
from tiledseg.io.outputs.measures import Change, Checked, ClassArea
from tiledseg.json_types import Record
from tiledseg.label.findings import Finding
from tiledseg.label.image import LabelledImage
from tiledseg.label.sampling import Sampling
from tiledseg.measuring.areas import PIXELS, WHOLE, class_areas, summed
from tiledseg.measuring.changes import changes_of
from tiledseg.measuring.estimates import Estimator
from tiledseg.measuring.objects import Objects
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels
from tiledseg.pipeline.indexing.ids import ComputedIds
from tiledseg.quantities import QUANTITIES

_WITHOUT_PYRAMID = (".csv", ".xlsx", ".parquet", ".geojson", ".gpkg", ".png")


@dataclasses.dataclass(frozen=True)
class Measured:
    """What labelling everything has found.

    Attributes
    ----------
    areas : list of ClassArea
        For each frame, region and class.
    checked : Checked or None
    findings : list of Finding
    candidates : Candidates or None
        If a sample was asked for.
    """

    areas: list[ClassArea]
    checked: Checked | None
    findings: list[Finding]
    candidates: Candidates | None


class Staged:
    """That work, done in `folder`.

    Attributes
    ----------
    rasters : Rasters
    measured : Measured
    """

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
        is_computed = isinstance(labelled.frames[0].source, ComputedIds)

        self.rasters = Rasters(
            f"{folder}/rasters",
            labelled.frames,
            is_movie,
            labelled.tiles,
            quantities,
            takes_subsample=outputs.needs_places and is_computed,
            sampling=self._sampling(),
        )
        self._pass = self.rasters.compute(executor)
        if self._pass.subsample:
            labelled.remember(self._pass.figures, self._pass.subsample)
        self.rasters.build_pyramids([name for name in quantities if name in with_pyramid], executor)
        self._pyramids = {name: self.rasters.pyramid(name) for name in quantities}
        self._places = labelled.places() if outputs.needs_places else np.empty((0, 4), np.intp)

        self._objects: Objects | None = None
        has_detections = any(output.table_suffix == ".geojson" for output in outputs.files)
        self._has_outlines = has_detections or (
            outputs.has_report and labelled.image.grid.ndim == 2
        )
        if "instances" in wanted:
            finishing = labelled.finishing
            describing = describing_of(
                outputs.objects, labelled.shared_image, finishing, self._has_outlines
            )
            self._objects = count_objects(
                f"{folder}/objects", self.rasters, finishing, describing, executor
            )
            self._pyramids["instances"] = ids = self._objects.files.ids
            if "instances" in with_pyramid:
                build_levels(ids, "mode", executor, "Building the pyramid")

        self._totals = [self._areas_in(number, WHOLE) for number in range(len(labelled.frames))]
        self.measured = self._measured(self._candidates(f"{folder}/denser"))

    @functools.cached_property
    def sample(self) -> Record:
        """The check points, as GeoJSON."""
        assert self._outputs.sample
        assert self.measured.candidates
        image = self._labelled.image
        sampled = Sampled(image, self._labelled.finishing, self.measured.candidates)
        (points,) = draw_points([sampled], self._outputs.sample.size, self._executor)
        return check_points.document_of([check_points.ImagePoints(image.name, image.grid, points)])

    def write(self, output: Output, draft: str) -> None:
        """Write one output to the location `draft`."""
        if self._objects is not None and output.table_suffix:
            write_objects(self._objects, output.table_suffix, draft)
        elif output.content == "sample":
            storage.write_bytes(draft, check_points.encoded(self.sample))
        elif output.content == "changes":
            rows = change_rows(self._changes, self._labelled.image.grid.measure_name)
            storage.write_bytes(draft, as_csv(rows))
        elif output.content == "places":
            geojson.write_places(self._export(output.content), draft)
        else:
            format_of(output.location).write(self._export(output.content), draft)

    def _export(self, content: str) -> Export:
        image, finishing = self._labelled.image, self._labelled.finishing
        labels = self._pyramids["labels"]
        regions = finishing.regions
        return Export(
            image=image,
            quantity=content,
            pyramid=self._pyramids.get(content, labels),
            classes=finishing.classes,
            areas=self.measured.areas,
            totals=self._totals,
            checked=self.measured.checked,
            changes=lambda: self._changes,
            regions=regions.polygons if regions else {},
            recipe=finishing.recipe.with_options(self._outputs.keywords),
            outlines=functools.partial(trace_outlines, labels, image, self._executor),
            detections=self._objects.detections
            if self._objects is not None and self._has_outlines
            else None,
            map=self._executor.map,
            places=self._places,
            sharded=self._outputs.sharded,
        )

    @functools.cached_property
    def _changes(self) -> list[Change]:
        return changes_of(self._pyramids["labels"], self._labelled.frames, self._executor)

    def _sampling(self) -> Sampling | None:
        wanted = self._outputs.sample
        if wanted is None:
            return None
        return Sampling.of(self._labelled.frames, self._labelled.finishing, *wanted)

    def _candidates(self, location: str) -> Candidates | None:
        """Return those of the pass; or, if few pixels have data, those of another."""
        done: Pass = self._pass
        if not (self.rasters.sampling and done.pool):
            return None
        if denser := self.rasters.sampling.denser(done.pool):
            rasters = self.rasters
            again = Rasters(
                location, rasters.frames, rasters.is_movie, rasters.tiles, sampling=denser
            )
            done = again.compute(self._executor)
        assert done.pool
        return Candidates.of(done.pool, done.sums[:, :, PIXELS], self.rasters.sampling.classes)

    def _measured(self, candidates: Candidates | None) -> Measured:
        labelled = self._labelled
        checks, regions = labelled.finishing.checks, labelled.finishing.regions
        findings = labelled.findings(self._executor)
        together = summed([area for of_frame in self._totals for area in of_frame])
        answers = len(checks.answers) if checks else 0
        cut_out = {entry.name for entry in labelled.finishing.cut_out}
        estimator = Estimator(findings, answers, together, cut_out, regions_hash(regions))
        places: Sequence[tuple[int, int | None]] = list(enumerate(region_hashes(regions)))
        areas = []
        for number, frame in enumerate(labelled.frames):
            time = frame.source.chunked.image.time
            for region, of_region in places or [(WHOLE, None)]:
                own = self._areas_in(number, region)
                areas += estimator.in_frame(own, time, of_region) if checks else own
        if checks is None:
            return Measured(areas, None, findings, candidates)
        if len(labelled.frames) > 1:
            together = estimator.together()
        else:
            together = estimator.in_frame(together, labelled.image.time)
        checked = estimator.summary(together, len(checks.points), labelled.calibration is not None)
        return Measured(areas, checked, findings, candidates)

    def _areas_in(self, frame_number: int, region: int) -> list[ClassArea]:
        return class_areas(
            tallies=self._pass.sums[frame_number, region],
            census=None if self._objects is None else self._objects.census(frame_number, region),
            frame=self._labelled.frames[frame_number],
            region=None if region == WHOLE else self._region_names[region],
            is_movie=self._labelled.image.times is not None,
        )
