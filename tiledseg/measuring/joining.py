"""Joining pieces into objects, and deciding which of those are counted.

An object on the regions' outer border is kept whole if its centre lies inside them, so that neither
counts nor sizes depend on the length of the border. One that is too wide to be seen whole is an
area, such as a tissue, unless its class is split. Each part of an area that lies inside is an
object.
"""

import numpy as np

from tiledseg.algorithms.morphology.components import group
from tiledseg.measuring.scene import Scene, reach_of

SPECK, OUTSIDE = -2, -3
"""In place of the first pixel of an object that is not counted."""


def firsts_of_whole(pieces: np.ndarray, least: float) -> np.ndarray:
    """Return the first pixel of each `PIECE`, as an object of its own, or why it is not counted."""
    is_speck = pieces["is_split"] & (pieces["pixels"] < least)
    return np.select([pieces["is_outside"], is_speck], [OUTSIDE, SPECK], pieces["first"])


def joined(
    pieces: np.ndarray, links: np.ndarray, least: float, scene: Scene
) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's first pixel or why it is not counted, and each piece's.

    `links` has shape ``(2, pairs)``. A split object of under `least` pixels is a speck.
    """
    owners = group(len(pieces), *links)
    is_area = _are_areas(_totals(pieces, owners), scene)[owners]
    leaves_an_area = (is_area & pieces["is_outside"])[links].any(axis=0)
    owners = group(len(pieces), *links[:, ~leaves_an_area])
    objects = _totals(pieces, owners)

    on_border = np.unique(owners[pieces["is_outside"]])
    if len(on_border):
        assert scene.frame.regions
        centres = objects["sums"][on_border] / objects["pixels"][on_border, None]
        held, _ = scene.frame.regions.at(np.floor(centres + 0.5).astype(np.intp))
        objects["is_outside"][np.delete(on_border, held)] = True
    return firsts_of_whole(objects, least), owners


def _totals(pieces: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return a `PIECE` for each owner. It is outside if all of its pieces are."""
    order = np.argsort(owners, kind="stable")
    pieces = pieces[order]
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    totals = pieces[starts]
    for rule, names in (
        (np.add, ("pixels", "sums")),
        (np.minimum, ("first", "least", "is_outside")),
        (np.maximum, ("greatest",)),
    ):
        for name in names:
            totals[name] = rule.reduceat(pieces[name], starts)
    return totals


def _are_areas(objects: np.ndarray, scene: Scene) -> np.ndarray:
    widest = 2 * np.array(reach_of(scene.aspect))
    return (objects["greatest"] - objects["least"] > widest).any(axis=1) & ~objects["is_split"]
