"""Making areas of a slide's outlines, which may be in pieces, or be holes in one another."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import scipy
import shapely

_LARGEST_GAP = 30  # Pixels, as in ASAP's importer of ImageScope's files.
_ENDS_COMPARED = 8


def join_pieces(
    pieces: Sequence[np.ndarray], names: Sequence[str]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield, for each outline, the numbers of its pieces and its ``(n, 2)`` points.

    Pieces are joined where their ends meet, unless they have different names.
    """
    partners = _meeting_ends(pieces, names)
    every_end = range(2 * len(pieces))
    used = set()
    # An outline that has a gap must be followed from there, so loose ends come first.
    for start in sorted(every_end, key=lambda end: end in partners):
        members = []
        parts = []
        end: int | None = start
        while end is not None and end // 2 not in used:
            number, is_last = divmod(end, 2)
            used.add(number)
            members.append(number)
            parts.append(pieces[number][::-1] if is_last else pieces[number])
            end = partners.get(end - 1 if is_last else end + 1)
        if members:
            yield members, np.concatenate(parts)


def _meeting_ends(pieces: Sequence[np.ndarray], names: Sequence[str]) -> dict[int, int]:
    """Pair ends, the nearest first. Piece n starts at end 2n, and stops at end 2n + 1."""
    ends = [2 * n + side for n, piece in enumerate(pieces) if _is_open(piece) for side in (0, 1)]
    if not ends:
        return {}
    places = np.array([pieces[end // 2][-1 if end % 2 else 0] for end in ends])
    tree = scipy.spatial.KDTree(places)
    distances, neighbours = tree.query(places, _ENDS_COMPARED, distance_upper_bound=_LARGEST_GAP)
    rows, columns = np.nonzero(np.isfinite(distances))
    partners: dict[int, int] = {}
    order = np.argsort(distances[rows, columns], kind="stable")
    for row, column in zip(rows[order], columns[order], strict=True):
        end = ends[row]
        other = ends[neighbours[row, column]]
        is_free = end != other and end not in partners and other not in partners
        if is_free and len({names[end // 2], names[other // 2]} - {""}) < 2:
            partners |= {end: other, other: end}
    return partners


def _is_open(piece: np.ndarray) -> bool:
    """Return False for a polygon that only leaves out its last side, which is like the others."""
    if len(piece) < 3:
        return len(piece) == 2
    longest_step = np.max(np.linalg.norm(np.diff(piece, axis=0), axis=1))
    return bool(np.linalg.norm(piece[-1] - piece[0]) > longest_step)


def cut_out(
    shapes: Sequence[shapely.Geometry], holes: Sequence[shapely.Geometry], skipped: Counter[str]
) -> list[shapely.Geometry]:
    """Cut holes out of all shapes but the islands within them, and count those that cut none."""
    tree = shapely.STRtree([shapely.make_valid(hole, method="structure") for hole in holes])
    cut = []
    used = set()
    for shape in shapes:
        if not len(tree.query(shape)):
            cut.append(shape)
            continue
        whole = shapely.make_valid(shape, method="structure")
        cutting = np.setdiff1d(tree.query(whole, "intersects"), tree.query(whole, "covered_by"))
        used.update(cutting.tolist())
        cut.append(whole.difference(shapely.union_all(tree.geometries[cutting])))
    skipped["to be cut out, but in no other shape"] += len(holes) - len(used)
    return cut
