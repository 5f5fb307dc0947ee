"""Finding the exposure of each image in a cohort, and of each frame in a movie."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.exposure.known import KnownTones
from tiledseg.algorithms.exposure.shift import (
    common_shift,
    continued_shift,
    looks_shifted,
)
from tiledseg.algorithms.exposure.tones import Exposure, Patches, Tones, sample_patches
from tiledseg.drawn.strokes import Strokes, beyond_region, raster_of
from tiledseg.errors import InputError
from tiledseg.io.image import Image, uncropped
from tiledseg.options.groups import Adapt
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.pilot import find_content
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note

_PATCHES = 8000
_CHUNKS = 16
_FRAMES_AT_ONCE = 64
_WHITES = (1, 255, 4095, 65535)  # What pictures are scaled to, in whatever type.
_TYPE_GAINS = sorted({a / b for a in _WHITES for b in _WHITES}, key=lambda gain: abs(np.log(gain)))


@dataclass(frozen=True)
class Decision:
    """An image's exposure, and whether the image looks shifted though it is left as it is."""

    exposure: Exposure
    is_doubtful: bool = False


@dataclass(frozen=True)
class Adaptation:
    """The tones of the images that were trained on, to which others may be brought.

    `degree` is how far `always` believes a small shift, from 0 to 1. It is stored with a model,
    whose classifier has learned from images that were matched that far.
    """

    tones: Tones
    known: KnownTones
    degree: float = 0.5

    @classmethod
    def of(cls, images: Sequence[Patches], colours: np.ndarray) -> "Adaptation":
        """Find the tones of some images, from the classes' colours ``(classes, channels)``."""
        tones = Tones.fit(Patches.joined(images), colours)
        return cls(tones, KnownTones.of(images, tones))

    @classmethod
    def aligning(
        cls,
        samples: Sequence[Patches],
        starts: Sequence[Exposure],
        colours: np.ndarray,
        adapt: Adapt,
    ) -> tuple["Adaptation", list[Exposure]]:
        """Return the tones of a model's training images, and each one's exposure."""
        plain = [patches.exposed(start) for patches, start in zip(samples, starts, strict=True)]
        # Under `auto` an image is compared with those before it. In a pool it would match itself.
        so_far = cls.of(plain[:1] if adapt == "auto" else plain, colours)
        exposures, exposed = [], []
        for patches, start in zip(samples, starts, strict=True):
            (decision,) = so_far.decide([patches], start, adapt)
            exposures.append(decision.exposure)
            exposed.append(patches.exposed(decision.exposure))
            so_far = cls(so_far.tones, so_far.known + KnownTones.of(exposed[-1:], so_far.tones))
        return cls.of(exposed, colours), exposures

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Adaptation":
        """Undo `arrays`."""
        tones = Tones(*(arrays[f"tones_{field.name}"] for field in dataclasses.fields(Tones)))
        known = (arrays[f"known_{field.name}"] for field in dataclasses.fields(KnownTones))
        return cls(tones, KnownTones(*known), arrays["matching_degree"].item())

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All of it, by the names that a model stores."""
        tones = {f"tones_{name}": array for name, array in vars(self.tones).items()}
        known = {f"known_{name}": array for name, array in vars(self.known).items()}
        return tones | known | {"matching_degree": np.array([self.degree])}

    def decide(
        self,
        samples: Sequence[Patches | None],
        start: Exposure,
        adapt: Adapt,
        first: int = 0,
    ) -> list[Decision]:
        """Return the exposure of an image, or of each frame of a movie.

        `start` is that of an image which has not shifted. A frame is followed from its neighbour,
        outwards from the frame `first`. One without data has no sample.
        """
        decisions = [Decision(start)] * len(samples)
        if adapt == "never":
            return decisions
        onwards = (samples[frame] for frame in range(first, len(samples)))
        reference = next(filter(None, onwards), None)
        if reference is None:
            return decisions
        if adapt == "always":
            return [Decision(one) for one in self._matched(samples, reference, start, first)]
        for frames in _outwards(first, len(samples)):
            before = None
            for frame in frames:
                if patches := samples[frame]:
                    decisions[frame], before = self._judge(patches, start, before)
        return decisions

    def doubting(self, patches: Patches | None, exposure: Exposure) -> Decision:
        """Return an exposure that was found for a whole mosaic, as it suits one tile."""
        if patches is None:
            return Decision(exposure)
        return Decision(exposure, looks_shifted(patches, self.tones, self.known, exposure))

    def _judge(
        self, patches: Patches, start: Exposure, before: Exposure | None
    ) -> tuple[Decision, Exposure | None]:
        """Return a frame's decision, and the shift that the next frame may go on with."""
        tones, known = self.tones, self.known
        shift = common_shift(patches, tones, known, start)
        if shift is None and before is not None:
            shift = continued_shift(patches, tones, known, start, before)
        if shift is not None:
            return Decision(shift), shift
        is_dropped = tones.is_blank(patches, before or start)
        decision = Decision(start, looks_shifted(patches, tones, known, start))
        return decision, before if is_dropped else None

    def _matched(
        self, samples: Sequence[Patches | None], reference: Patches, start: Exposure, first: int
    ) -> list[Exposure]:
        """Match the first frame in part, and have the others follow it in full."""
        tones = self.tones
        matched = tones.match(reference, start)
        believed = tones.partly(start, matched, self.degree)
        found = [believed] * len(samples)
        for frames in _outwards(first, len(samples)):
            before = matched
            for frame in (frame for frame in frames if frame != first):
                patches = samples[frame]
                followed = tones.refine(patches, before)[0] if patches else before
                found[frame] = believed.drifted(matched, followed)
                if patches and not tones.is_blank(patches, before):
                    before = followed  # A dropped frame tells nothing.
        return found


def _outwards(first: int, count: int) -> list[range]:
    return [range(first, count), range(first, -1, -1)]


def doubts(decisions: Sequence[Decision], image: Image) -> list[Note]:
    """Return a note if the image, or any of its frames, is left alone though it looks shifted."""
    times = image.times or [image.time]
    doubtful = [time for time, one in zip(times, decisions, strict=True) if one.is_doubtful]
    if not doubtful:
        return []
    what = image.name
    if image.times:
        what = f"{len(doubtful)} of the frames of {what}, from time point {doubtful[0]}"
    return [
        Note(
            f"The exposure of {what} was left as it is, though some of its tones have moved. If "
            "that comes from the stain, the lamp or bleaching, and not from the sample, give "
            "`adapt='always'`.",
            is_warning=True,
        )
    ]


def sample_image(chunked: ChunkedImage, executor: Executor) -> Patches | None:
    """Return patches from chunks with content and some without; None if no pixel has data."""
    # A part of an image must get the exposure of the whole, and so the same labels.
    if chunked.image.grid.is_cut and (whole := uncropped(chunked.image)):
        chunked = ChunkedImage.of(whole.at_time(chunked.image.time))
        executor = Executor(executor.progress, locally=whole.location is None)
    try:
        picks = find_content(chunked, _CHUNKS, executor)
    except InputError:
        if chunked.image.read(chunked.chunks[0]).valid is None:
            raise
        return None
    share = _PATCHES / sum(pick.chunk.size for pick in picks)
    samples = []
    for pick in picks:
        block = chunked.image.read(pick.chunk)
        samples.append(sample_patches(block.pixels, block.valid, int(share * block.box.size) + 1))
    patches = Patches.joined(samples)
    return patches if len(patches.colours) else None


def sample_images(images: Sequence[ChunkedImage], executor: Executor) -> list[Patches | None]:
    """Do `sample_image` for each: as one task each if they are small, or else in many tasks."""
    is_cut = any(chunked.image.grid.is_cut for chunked in images)
    if is_cut or max(len(chunked.chunks) for chunked in images) > 4 * _CHUNKS:
        return [sample_image(chunked, executor) for chunked in images]
    return list(executor.map("Sampling", _sample_alone, None, images))


class FrameSamples(Sequence[Patches | None]):
    """The `sample_images` of a movie's frames. A sample may outweigh its frame, so few are held."""

    def __init__(self, frames: Sequence[ChunkedImage], executor: Executor) -> None:
        self._frames = frames
        self._executor = executor
        self._held: dict[int, Patches | None] = {}
        self._has_data: dict[int, bool] = {}

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, number: int) -> Patches | None:  # type: ignore[override]
        if number >= len(self):
            raise IndexError(number)
        if number not in self._held:
            self._held.clear()
            start = number - number % _FRAMES_AT_ONCE
            batch = sample_images(self._frames[start : start + _FRAMES_AT_ONCE], self._executor)
            self._held.update(enumerate(batch, start))
            self._has_data |= {frame: bool(patches) for frame, patches in self._held.items()}
        return self._held[number]

    def has_data(self, number: int) -> bool:
        """Return whether a frame has a sample, without taking it again."""
        return self._has_data[number] if number in self._has_data else bool(self[number])


def _sample_alone(_: None, chunked: ChunkedImage) -> Patches | None:
    return sample_image(chunked, Executor())


def class_colours(
    images: Sequence[ChunkedImage], strokes: Sequence[Strokes], starts: Sequence[Exposure]
) -> np.ndarray:
    """Return the mean colour ``(classes, channels)`` under strokes that share a class table."""
    count = len(strokes[0].classes) + 1
    sums = np.zeros((count, len(images[0].image.channels)))
    pixels = np.zeros(count)
    for chunked, own, start in zip(images, strokes, starts, strict=True):
        for image, drawn in filter(None, [(chunked.image, own), beyond_region(own)]):
            raster = raster_of(drawn)
            # One chunk for each class is enough.
            chunk_of = {key: number for number, part in raster.chunks.items() for key in part.keys}
            for number in set(chunk_of.values()):
                block = image.read(raster.tiling[number])
                classes = np.asarray(drawn.read(raster.tiling[number]))
                marked = classes != 0
                if block.valid is not None:
                    marked &= block.valid
                np.add.at(sums, classes[marked], start(block.pixels[:, marked].T))
                pixels += np.bincount(classes[marked], minlength=count)
    return sums[pixels > 0] / pixels[pixels > 0, None]


def type_gain(patches: Patches | None, white: float, known: KnownTones | None) -> float:
    """Return the factor that takes an image to another stored type, whose images have `white`.

    A tone that it then shares with them is the best evidence, since a dark image has no white.
    """
    if patches is None:
        return 1.0
    if known is not None:
        channels = patches.colours.shape[1]
        shares = [known.find(patches, Exposure.uniform(channels, g)).share for g in _TYPE_GAINS]
        if max(shares) > 0.5:
            return _TYPE_GAINS[int(np.argmax(shares))]
    own = np.quantile(np.abs(patches.colours).max(axis=1), 0.998)
    if own * white <= 0:
        return 1.0
    return min(_TYPE_GAINS, key=lambda gain: abs(np.log(gain * own / white)))
