"""Strokes of a single class, which are safe to learn from only on an image of a known look.

On any other, nothing rivals them, so they would teach that the image's whole look is their class.
The model would be sure of that, and review would come to the image last.
"""

import collections
import dataclasses
from collections.abc import Sequence

from tiledseg.drawn.strokes import Strokes
from tiledseg.io import storage
from tiledseg.jobs.trained import TrainedModel
from tiledseg.label.figures import Figures, lot_of, tile_figures
from tiledseg.label.frame import FrameTile, LabelledFrame
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note

# Another stain or scanner gives nearly 1, and a like image under 0.2.
_MOST_UNFAMILIAR_SHARE = 0.5
_CHUNKS_COMPARED = 64


def lone_frames(strokes: Sequence[Strokes], pair_numbers: Sequence[int]) -> list[int]:
    """Return the frames of pairs that have one class, which some other pair has among several.

    Without such another pair, the look of these images is all that is known of the class.
    """
    by_pair: dict[int, set[int]] = collections.defaultdict(set)
    for drawn, pair in zip(strokes, pair_numbers, strict=True):
        by_pair[pair] |= {number for number, pixels in enumerate(drawn.pixels) if pixels}
    rivalled = {number for classes in by_pair.values() if len(classes) > 1 for number in classes}
    return [
        frame
        for frame, pair in enumerate(pair_numbers)
        if len(by_pair[pair]) == 1 and by_pair[pair] <= rivalled
    ]


def is_unfamiliar(chunked: ChunkedImage, model: TrainedModel, executor: Executor) -> bool:
    """Return whether most of a frame resembles none of a model's strokes."""
    (decision,) = model.exposures([chunked], None, executor)
    source = model.codebook.ids_of(dataclasses.replace(chunked, exposure=decision.exposure))
    solution = model.solution
    frame = LabelledFrame(source, solution.on(source), model.classes, solution.training_points)
    numbers = sorted(range(len(chunked.chunks)), key=lot_of)[:_CHUNKS_COMPARED]
    chunks = [FrameTile(0, chunked.chunks[number]) for number in numbers]
    figures = sum(executor.map("Comparing", tile_figures, [frame], chunks), Figures())
    return figures.unfamiliar_share > _MOST_UNFAMILIAR_SHARE


def left_out_note(image: str) -> Note:
    """Return the warning that an image's strokes teach nothing."""
    return Note(
        f"The strokes on {storage.split(image)[1]} are left out: they have only one class, and the "
        "image is unlike the others, so all of it would get that class. Draw another class on it "
        "too, or on an image like it.",
        is_warning=True,
    )
