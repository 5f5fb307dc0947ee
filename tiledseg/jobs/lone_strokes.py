"""Strokes of a single class, which would teach that their image's whole look is that class.

On an image of a known look, they are learned beside `Guesses`. On any other, the guesses would
make the model sure without cause, and review would come to the image last. So they are left out.
"""

import collections
from collections.abc import Sequence

from tiledseg.drawn.strokes import Strokes
from tiledseg.io import storage
from tiledseg.progress import Note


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


def left_out_note(image: str) -> Note:
    """Return the warning that an image's strokes teach nothing."""
    return Note(
        f"The strokes on {storage.split(image)[1]} are left out: they have only one class, and the "
        "image is unlike the others, so all of it would get that class. Draw another class on it "
        "too, or on an image like it.",
        is_warning=True,
    )
