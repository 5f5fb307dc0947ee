"""Finding the exposure of each image in a cohort, and of each frame in a movie."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.exposure import Exposure, Patches, Tones, sample_patches
from tiledseg.errors import InputError
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.pilot import find_content
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.strokes.strokes import Strokes

_PATCHES = 8000
_CHUNKS = 16
_USUAL_TINT = 0.1  # Stains of one kind differ by about this much.
_WHITES = (1, 255, 4095, 65535)  # What pictures are scaled to, in whatever type.


@dataclass(frozen=True)
class Adaptation:
    """The tones of the training images, and how far, from 0 to 1, an image is brought to them.

    `most_tint` is the greatest `Tones.tint` among the training images.
    """

    tones: Tones
    degree: float
    most_tint: float

    def strangeness(self, matched: Exposure) -> float:
        """Return the unfamiliarity of a colour picture whose hues are too far from any stain's.

        Matching can make any picture look familiar, so only this tells foreign material apart.
        """
        ratio = self.tones.tint(matched) / max(_USUAL_TINT, 1.1 * self.most_tint)
        return ratio if ratio > 1 and self.degree else 0.0

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Adaptation":
        """Undo `arrays`."""
        tones = Tones(*(arrays[f"tones_{field.name}"] for field in dataclasses.fields(Tones)))
        return cls(tones, *arrays["adaptation"].tolist())

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All of it, by the names that a model stores."""
        tones = {f"tones_{name}": array for name, array in vars(self.tones).items()}
        return tones | {"adaptation": np.array([self.degree, self.most_tint])}


def sample_image(chunked: ChunkedImage, executor: Executor) -> Patches | None:
    """Return patches from chunks with content and some without; None if no pixel has data."""
    try:
        picks = find_content(chunked, _CHUNKS, executor)
    except InputError:
        if chunked.image.read(chunked.chunks[0]).valid is None:
            raise
        return None
    share = _PATCHES / sum(pick.chunk.size for pick in picks)
    blocks = (chunked.image.read(pick.chunk) for pick in picks)
    patches = Patches.joined(
        [sample_patches(b.pixels, b.valid, int(share * b.box.size) + 1) for b in blocks]
    )
    return patches if len(patches.colours) else None


def sample_images(images: Sequence[ChunkedImage], executor: Executor) -> list[Patches | None]:
    """Do `sample_image` for each: as one task each if they are small, or else in many tasks."""
    if max(len(chunked.chunks) for chunked in images) > 4 * _CHUNKS:
        return [sample_image(chunked, executor) for chunked in images]
    return list(executor.map("Sampling", _sample_alone, None, images))


def _sample_alone(_: None, chunked: ChunkedImage) -> Patches | None:
    return sample_image(chunked, Executor())


def class_colours(
    images: Sequence[ChunkedImage], strokes: Sequence[Strokes], starts: Sequence[Exposure]
) -> np.ndarray:
    """Return the mean colour ``(classes, channels)`` under strokes that share a class table."""
    count = len(strokes[0].classes) + 1
    sums, pixels = np.zeros((count, len(images[0].image.channels))), np.zeros(count)
    for chunked, own, start in zip(images, strokes, starts, strict=True):
        for image, drawn in filter(None, [(chunked.image, own), own.beyond]):
            firsts = {key: number for number, part in drawn.chunks.items() for key in part.keys}
            for box in map(drawn.tiling.__getitem__, set(firsts.values())):
                block, classes = image.read(box), np.asarray(drawn.read(box))
                marked = (classes != 0) & (True if block.valid is None else block.valid)
                np.add.at(sums, classes[marked], start(block.pixels[:, marked].T))
                pixels += np.bincount(classes[marked], minlength=count)
    return sums[pixels > 0] / pixels[pixels > 0, None]


def type_gain(patches: Patches | None, white: float) -> float:
    """Return the factor between stored types that brings an image's white nearest to `white`."""
    if (
        patches is None
        or (own := np.quantile(np.abs(patches.colours).max(axis=1), 0.998)) * white <= 0
    ):
        return 1.0
    return min(
        (a / b for a in _WHITES for b in _WHITES), key=lambda gain: abs(np.log(gain * own / white))
    )


def follow(
    tones: Tones, samples: Sequence[Patches | None], first: int, start: Exposure
) -> list[Exposure]:
    """Match each frame of a movie from its neighbour's exposure, outwards from `first`."""
    found = [start] * len(samples)
    reference = next(filter(None, samples[first:])).exposed(start)
    for frames in (range(first, len(samples)), reversed(range(first))):
        before = start
        for frame in frames:
            patches = samples[frame]
            found[frame] = tones.next_frame(patches, before, reference) if patches else before
            if patches and not tones.is_blank(patches, before):  # A dropped frame tells nothing.
                before = found[frame]
    return found
