"""All frames of a result, and what is known of them without labelling everything."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.box import Box, Tiling
from tiledseg.io.image import Image
from tiledseg.label.cleanup_check import try_cleanup
from tiledseg.label.coverage import require_indexed
from tiledseg.label.figures import Figures, counted_pixels, estimated_pixels, tile_figures
from tiledseg.label.findings import CheckedFrames, Finding, calibrated, calibration_by, findings_of
from tiledseg.label.finishing import Finishing
from tiledseg.label.frame import LabelledFrame, labelled_tiles
from tiledseg.label.suggestions import Subsample, subsample_stride, subsample_tile
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.id_pyramid import IdPyramid
from tiledseg.pipeline.source.tile_size import choose_tiles


@dataclass(frozen=True)
class RoughPyramid:
    """One quantity from an index's ids alone: without smoothing, detail, edits or clean-up."""

    frame: LabelledFrame
    ids: IdPyramid
    by_id: np.ndarray

    def read(self, level: int, box: Box, plane: int | None = None) -> np.ndarray:
        """Return a window of a level; of a quantity by class, perhaps one class's `plane`."""
        ids = self.frame.within_regions(self.ids.read(level, box), box, (1, 2**level, 2**level))
        table = self.by_id if plane is None else self.by_id[plane]
        return table[..., ids]

    def read_checked(self, level: int, stamp: str, box: Box) -> np.ndarray:
        """Do `read`, unless the pixels have changed. `stamp` is that of the image's files now."""
        self.ids.require_fresh(stamp, level, box)
        return self.read(level, box)


class LabelledImage:
    """What lies behind a `Result`.

    Attributes
    ----------
    image : Image
    frames : list of LabelledFrame
        With the `finishing` done to them.
    finishing : Finishing
    calibration : Calibration or None
    inputs : list of str
        The files that are read, which no output may replace.
    tile : int or None
        The option.
    """

    def __init__(
        self,
        image: Image,
        frames: Sequence[LabelledFrame],
        finishing: Finishing,
        inputs: Sequence[str],
        tile: int | None,
        id_pyramid: Callable[[], IdPyramid] | None,
    ) -> None:
        self.image = image
        self._uncalibrated = [finishing.apply(frame) for frame in frames]
        self.calibration = finishing.calibration
        if finishing.checks and finishing.calibrates_alone:
            checked = CheckedFrames(self._uncalibrated, finishing.checks)
            self.calibration = calibration_by([checked], Executor())
        self.frames = [calibrated(frame, self.calibration) for frame in self._uncalibrated]
        self.finishing = finishing
        self.chunked = frames[0].source.chunked
        self.inputs = [*inputs, *self.chunked.locations, *finishing.files]
        self.tile = tile
        self._id_pyramid = id_pyramid
        self._subsample: Subsample | None = None
        self._figures: list[Figures] | None = None
        try_cleanup(self.frames)

    @property
    def tiles(self) -> Tiling:
        """Those of a pass over everything, on the current scheduler."""
        return choose_tiles(self.chunked, self.tile)

    @property
    def shared_image(self) -> Image:
        """All frames of the image as workers read them, which may be from a staged copy."""
        image = self.chunked.image
        return image.at_times(self.image.times) if self.image.times else image

    def with_finishing(self, finishing: Finishing) -> "LabelledImage":
        """Return the same predictions with other regions, clean-up, edits or colours."""
        require_indexed(self.frames[-1].source, finishing.regions)
        return LabelledImage(
            self.image, self._uncalibrated, finishing, self.inputs, self.tile, self._id_pyramid
        )

    def findings(self, executor: Executor) -> list[Finding]:
        """Return what the labels are at the answered check points."""
        finishing = self.finishing
        if finishing.checks is None:
            return []
        checked = CheckedFrames(self.frames, finishing.checks)
        predicted = len(finishing.predicted)
        return findings_of(checked, predicted, self.calibration, finishing.origin, executor)

    def rough_pyramid(self, quantity: str) -> RoughPyramid | None:
        """Return a quantity as a look-up, if there is an index and ids alone can decide it."""
        if not self._id_pyramid:
            return None
        frame = self.frames[-1]
        by_id = frame.by_id(quantity)
        if by_id is None:
            return None
        return RoughPyramid(frame, self._id_pyramid(), by_id.astype(frame.dtype_of(quantity)))

    def figures(self) -> list[Figures]:
        """Return each frame's unfamiliar share and expected error."""
        if self._figures is None:
            figures = [Figures()] * len(self.frames)
            items = labelled_tiles(self.frames, self.tiles)
            by_tile = Executor().map("Sampling", tile_figures, self.frames, items)
            for item, of_tile in zip(items, by_tile, strict=True):
                figures[item.frame_number] += of_tile
            self._figures = figures
        return self._figures

    def unfamiliar_share(self) -> float:
        """Return the share of pixels with data whose unfamiliarity is over 1."""
        if not self._id_pyramid:
            return sum(self.figures(), Figures()).unfamiliar_share
        subsample = self._subsampled()
        with_data = int(np.count_nonzero(subsample.ids))
        return int((subsample.unfamiliarity > 1).sum()) / max(with_data, 1)

    def class_pixels(self) -> np.ndarray:
        """Return the pixels of 0 and of each class; with an index, an estimate."""
        if self._id_pyramid:
            return estimated_pixels(self.frames[-1], self._subsampled().ids)
        items = labelled_tiles(self.frames, self.tiles)
        return np.sum(list(Executor().map("Counting", counted_pixels, self.frames, items)), axis=0)

    def places(self) -> np.ndarray:
        """Return the pixels that are most worth a stroke, as rows of ``(time, z, y, x)``."""
        frame = self.frames[-1]
        pixels = self._subsampled().places(frame)
        return np.insert(pixels, 0, frame.source.chunked.image.time, axis=1)

    def remember(self, figures: list[Figures], subsample: Subsample) -> None:
        """Keep what a pass over everything has collected, which saves another."""
        self._figures = figures
        self._subsample = subsample

    def _subsampled(self) -> Subsample:
        """Return the subsample of the last frame, which is the likeliest to have drifted."""
        if self._subsample is not None:
            return self._subsample
        frame = self.frames[-1]
        if self._id_pyramid:
            stride = subsample_stride(self.chunked)
            ids = self._id_pyramid().sample(stride)
            ids = frame.within_regions(ids, Box.of_shape(ids.shape), stride)
            self._subsample = Subsample(ids, look_up(frame.unfamiliarity_table, ids))
        else:
            tiles = list(filter(frame.is_labelled, self.tiles))
            by_tile = Executor().map("Sampling", subsample_tile, frame, tiles)
            self._subsample = Subsample.joined(itertools.chain(*by_tile), self.chunked)
        return self._subsample
