"""Computing a whole result into pyramids on disk, resumably, for the writers to read."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.morphology.rasters import count_values
from tiledseg.box import Box, Tiling
from tiledseg.io import storage
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.pyramid import Pyramid
from tiledseg.label import suggestions
from tiledseg.label.figures import Figures, chunk_figures, require_classes_kept
from tiledseg.label.segmentation import ChunkPixels, LabelledFrame
from tiledseg.label.suggestions import Subsample
from tiledseg.measuring.areas import WHOLE, tally
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels
from tiledseg.pipeline.execution.shared_storage import require_visible
from tiledseg.pipeline.indexing.records import pack, unpack
from tiledseg.pipeline.indexing.tokens import store_tokens
from tiledseg.pipeline.source.tile_size import in_whole_shards, shard_tiling
from tiledseg.quantities import QUANTITIES, Quantity

_RECORD_VERSION = 2
_RECORDS_PER_FOLDER = 1024
_TILES_REMOVED_ALONE = 32


@dataclass(frozen=True)
class Pass:
    """What labelling everything found. `sums` is ``(frames, regions + 1, 2, classes)`` tallies."""

    sums: np.ndarray
    figures: list[Figures] | None = None
    subsample: Subsample | None = None


@dataclass(frozen=True)
class _Written:
    """What is known of a chunk that has been written."""

    checksum: str
    tallies: dict[int, np.ndarray]
    cleaned: np.ndarray
    figures: Figures
    subsample: list[Any]


@dataclass(frozen=True)
class Rasters:
    """A result's quantities, by name, as pyramids in the folder `location`.

    Work is recorded by shard, which no setting changes, so a run can resume with other workers.
    With `takes_subsample`, the same pass also collects each frame's `Figures`, and the last one's
    `Subsample`.
    """

    location: str
    frames: Sequence[LabelledFrame]
    is_movie: bool
    tiles: Tiling
    names: Sequence[str] = ("labels",)
    takes_subsample: bool = False

    def pyramid(self, name: str) -> Pyramid:
        """Return where one quantity is stored."""
        first, chunked = self.frames[0], self.frames[0].source.chunked
        dtype = "uint8" if QUANTITIES[name].full_scale else first.dtype_of(name).name
        (channels,) = first.leading_shape(name) or (0,)
        layout = chunked.chunks, chunked.image.grid.ndim, dtype, "zstd", channels
        return Pyramid(f"{self.location}/{name}", *layout, len(self.frames) * self.is_movie)

    def compute(self, executor: Executor) -> "Pass":
        """Write level 0, keeping the shards that an interrupted run of the same job finished."""
        self._start()
        if self.frames[0].source.tokens and not self.frames[0].source.token_folder:
            return self._with_stored_tokens(executor).compute(executor)
        first, job, stage = self.frames[0], self, "Labelling"
        if first.cleanup:  # It looks into neighbouring tiles, which must not be labelled twice.
            frames = [frame.without_cleanup() for frame in self.frames]
            plain = Rasters(f"{self.location}/uncleaned", frames, self.is_movie, self.tiles)
            before = plain.compute(executor).sums[:, WHOLE, 0].sum(axis=0)
            stored = [pyramid.array(0) for pyramid in plain.pyramid("labels").each_frame()]
            frames = [
                dataclasses.replace(f, uncleaned=s)
                for f, s in zip(self.frames, stored, strict=True)
            ]
            job, stage = dataclasses.replace(self, frames=frames), "Cleaning"
        regions = len(first.regions.names) if first.regions else 0
        sums, parts = np.zeros((len(self.frames), regions + 1, 2, len(first.classes))), []
        figures = [Figures()] * len(self.frames)
        after = np.zeros(len(first.classes))
        tasks = filter(first.is_labelled, in_whole_shards(self.tiles, self._shards))
        items = list(itertools.product(range(len(self.frames)), tasks))
        for (frame, _), records in zip(
            items, executor.map(stage, Rasters._write, job, items), strict=True
        ):
            for record in records:
                for region, values in record["tallies"]:
                    sums[frame, region] += values
                figures[frame] += Figures(*record["figures"])
                after += record["cleaned"]
                parts += [
                    (first.source.chunked.chunks[n], [*map(unpack, part)])
                    for n, part in record["subsample"]
                ]
        if first.cleanup:
            require_classes_kept(first, before, after)
        if not self.takes_subsample:
            return Pass(sums)
        return Pass(sums, figures, Subsample.joined(parts, first.source.chunked))

    def build_pyramids(self, executor: Executor) -> None:
        """Write the levels after the first."""
        for name in self.names:
            build_levels(
                self.pyramid(name), QUANTITIES[name].halving, executor, "Building the pyramid"
            )

    @property
    def _shards(self) -> Tiling:
        return shard_tiling(self.frames[0].source.chunked.chunks)

    def _with_stored_tokens(self, executor: Executor) -> "Rasters":
        """Run a model's network first, because neighbouring tiles share its windows."""
        frames = []
        for number, frame in enumerate(self.frames):
            folder = f"{self.location}/tokens/{number}"
            source = dataclasses.replace(frame.source, token_folder=folder)
            predictor = dataclasses.replace(frame.predictor, source=source)  # type: ignore[type-var]
            frames.append(dataclasses.replace(frame, source=source, predictor=predictor))
        chunked = frames[0].source.chunked
        boxes = map(chunked.window, filter(frames[0].is_labelled, chunked.chunks))
        store_tokens([t for frame in frames if (t := frame.source.tokens)], boxes, executor)
        return dataclasses.replace(self, frames=frames)

    def _start(self) -> None:
        grid = dataclasses.asdict(self.frames[0].source.chunked.image.grid)
        settings = _RECORD_VERSION, grid, self.is_movie, self.names, self.takes_subsample
        job = digest([frame.content_hash for frame in self.frames], *settings)
        if storage.read_record(f"{self.location}/job.json") != job:
            storage.remove(f"{self.location}/job.json")
            storage.remove(self.location)
            for name in self.names:
                self.pyramid(name).array(0).create()
            storage.write_record(f"{self.location}/job.json", job)

    def _write(self, item: tuple[int, Box]) -> list[dict[str, Any]]:
        """Write the unfinished shards in a box of one frame, and return the records of all."""
        (frame, box), shards = item, self._shards
        segmentation = self.frames[frame]
        require_visible(f"{self.location}/job.json", self.location)
        arrays = [dataclasses.replace(self.pyramid(n).array(0), frame=frame) for n in self.names]
        records = {shard: self._finished(frame, shard, arrays) for shard in shards.touching(box)}
        waiting = [shard for shard, record in records.items() if record is None]
        written = collections.defaultdict[int, dict[int, _Written]](dict)
        for part in [box] if len(waiting) == len(records) else map(shards.__getitem__, waiting):
            for tile in self.tiles.cells_in(part):
                for pixels in segmentation.chunks_in(tile & part):
                    number = arrays[0].chunks.number(pixels.chunk.start)
                    if segmentation.is_labelled(pixels.chunk):
                        outcome = self._write_chunk(segmentation, pixels, number, arrays)
                        written[shards.number(pixels.chunk.start)][number] = outcome
        for shard in waiting:
            records[shard] = _record_of(dict(sorted(written[shard].items())))
            storage.write_record(self._record_path(frame, shard), records[shard])
        return list(filter(None, records.values()))

    def _write_chunk(
        self,
        segmentation: LabelledFrame,
        pixels: ChunkPixels,
        number: int,
        arrays: list[ChunkFiles],
    ) -> _Written:
        chunked, rasters = segmentation.source.chunked, []
        for name, array in zip(self.names, arrays, strict=True):
            rasters.append(_as_stored(QUANTITIES[name], pixels).astype(array.dtype, copy=False))
            array.write_chunk(number, rasters[-1])
        figures, subsample = Figures(), []
        if self.takes_subsample:
            figures = chunk_figures(segmentation, pixels)
        if self.takes_subsample and segmentation is self.frames[-1]:
            subsample = [*map(pack, suggestions.subsample_chunk(chunked, pixels))]
        count = len(segmentation.classes)
        tallies = tally(pixels, chunked.image.grid, count)
        cleaned = tallies[WHOLE][0]
        if pixels.cleaned is not None and segmentation.edits:
            cleaned = count_values(pixels.cleaned, 1 + count)[1:]
        return _Written(checksum(*rasters), tallies, cleaned, figures, subsample)

    def _finished(self, frame: int, shard: int, arrays: list[ChunkFiles]) -> dict[str, Any] | None:
        """Return a shard's record, if its chunks are all intact."""
        if (record := storage.read_record(self._record_path(frame, shard))) is None:
            return None
        for number, expected in record["written"]:
            if checksum(*(array.read_chunk(number) for array in arrays)) != expected:
                return None
        self.frames[frame].source.check(self._shards[shard])
        return record

    def _record_path(self, frame: int, shard: int) -> str:
        number = frame * len(self._shards) + shard
        return f"{self.location}/done/{number // _RECORDS_PER_FOLDER}/{number}.json"


def _record_of(chunks: dict[int, _Written]) -> dict[str, Any]:
    """Return the JSON that marks a shard as finished."""
    tallies = collections.defaultdict[int, Any](float)
    for chunk in chunks.values():
        for region, values in chunk.tallies.items():
            tallies[region] += values
    return {
        "written": [(number, chunk.checksum) for number, chunk in chunks.items()],
        "tallies": [(region, values.tolist()) for region, values in tallies.items()],
        "cleaned": np.sum([chunk.cleaned for chunk in chunks.values()], axis=0).tolist(),
        "figures": dataclasses.astuple(sum((one.figures for one in chunks.values()), Figures())),
        "subsample": [(number, one.subsample) for number, one in chunks.items() if one.subsample],
    }


def remove_rasters(location: str, tiles: Tiling, executor: Executor) -> None:
    """Have the workers delete the largest levels of large `Rasters`, which is slow for one."""
    if len(tiles) > _TILES_REMOVED_ALONE:
        storage.remove(f"{location}/job.json")
        parents = [location, f"{location}/uncleaned"]
        levels = [f"{at}/{name}/{n}" for at in parents for name in QUANTITIES for n in (0, 1)]
        rows = [f"{level}/{row}" for level in levels for row in storage.names_in(level)]
        executor.each("Tidying up", _remove, None, rows)


def _remove(_: None, location: str) -> None:
    storage.remove(location)


def _as_stored(quantity: Quantity, pixels: ChunkPixels) -> np.ndarray:
    values = quantity.compute(pixels)
    if quantity.full_scale is None:
        return values
    steps = np.rint(values * (255 / quantity.full_scale))
    return np.clip(steps, pixels.classes() != 0, 255).astype(np.uint8)  # 0 is for no data alone.
