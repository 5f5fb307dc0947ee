"""The from-to table of a series: what each class of one frame has become in the next."""

from collections.abc import Sequence

import numpy as np

from tiledseg.classes import value_table
from tiledseg.io import geo
from tiledseg.io.outputs.measures import Change
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import FrameTile, LabelledFrame, labelled_tiles
from tiledseg.measuring.areas import MEASURES, PIXELS, WHOLE, moment_of
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.tile_size import shard_tiling

_Tallies = dict[tuple[int, int, int], np.ndarray]
"""Pixels and measure, by the region and the positions of the earlier and the later class."""


def changes_of(
    labels: Pyramid, frames: Sequence[LabelledFrame], executor: Executor
) -> list[Change]:
    """Return a row for each step, region and pair of classes that occurs. Both need data."""
    first = frames[0]
    items = labelled_tiles(frames[:-1], shard_tiling(labels.chunks)) if frames[1:] else []
    sums: dict[tuple[int, ...], np.ndarray] = {}
    by_tile = executor.map("Comparing frames", _in_tile, (labels.each_frame(), first), items)
    for item, tallies in zip(items, by_tile, strict=True):
        for key, values in tallies.items():
            sums[item.frame_number, *key] = sums.get((item.frame_number, *key), 0) + values
    is_calibrated = first.source.chunked.image.grid.measure_name is not None
    return [
        Change(
            earlier=moment_of(frames[number].source.chunked.image),
            later=moment_of(frames[number + 1].source.chunked.image),
            region=first.regions.names[region] if first.regions else None,
            before=first.classes[before],
            after=first.classes[after],
            pixels=int(values[PIXELS]),
            measure=float(values[MEASURES]) if is_calibrated else None,
        )
        for (number, region, before, after), values in sorted(sums.items())
    ]


def _in_tile(shared: tuple[Sequence[Pyramid], LabelledFrame], item: FrameTile) -> _Tallies:
    pyramids, frame = shared
    chunked = frame.source.chunked
    values = value_table(frame.classes)
    order = np.argsort(values)
    tallies: _Tallies = {}
    for chunk in filter(frame.is_labelled, chunked.chunks.cells_in(item.tile)):
        pair = pyramids[item.frame_number : item.frame_number + 2]
        before, after = (order[np.searchsorted(values[order], one.read(0, chunk))] for one in pair)
        codes = before * len(values) + after
        areas = np.broadcast_to(geo.pixel_areas(chunked.image.grid, chunk), chunk.shape)
        parts = {WHOLE: (codes.ravel(), areas.ravel())}
        if frame.regions:
            parts = {
                region: (np.where(mask, codes[:, *window], 0).ravel(), areas[:, *window].ravel())
                for region, (window, mask) in frame.regions.masks(chunk).items()
            }
        for region, (own_codes, own_areas) in parts.items():
            sums = np.array([np.bincount(own_codes), np.bincount(own_codes, own_areas)])
            for code in np.flatnonzero(sums[PIXELS]).tolist():
                earlier, later = divmod(code, len(values))
                if earlier and later:
                    key = region, earlier - 1, later - 1
                    tallies[key] = tallies.get(key, 0) + sums[:, code]
    return tallies
