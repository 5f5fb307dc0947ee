"""Computing a whole result into pyramids on disk, resumably, for the writers to read."""

import collections
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.morphology.rasters import count_values
from tiledseg.algorithms.survey.design import Pool
from tiledseg.box import Tiling
from tiledseg.io import storage
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.pyramid import Pyramid
from tiledseg.json_types import Record
from tiledseg.label.cleanup_check import require_classes_kept
from tiledseg.label.figures import Figures, chunk_figures
from tiledseg.label.frame import ChunkPixels, FrameTile, LabelledFrame, labelled_tiles
from tiledseg.label.sampling import Sampling, pool_from_record, pool_record
from tiledseg.label.suggestions import Subsample
from tiledseg.measuring.areas import PIXELS, WHOLE, tally
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels
from tiledseg.pipeline.execution.shared_storage import require_visible
from tiledseg.pipeline.indexing.records import pack, unpack
from tiledseg.pipeline.indexing.tokens import store_tokens
from tiledseg.pipeline.source.tile_size import in_whole_shards, shard_tiling
from tiledseg.quantities import QUANTITIES, Quantity

_RECORD_VERSION = 3
_RECORDS_PER_FOLDER = 1024
_TILES_REMOVED_ALONE = 32


@dataclass(frozen=True)
class Pass:
    """What labelling everything found.

    Attributes
    ----------
    sums : ndarray of shape (frames, regions + 1, 2, classes)
        Each `tally`; that of the whole frame is last.
    cleaned : ndarray of shape (classes,)
        Each class's pixels after any clean-up, and before the edits.
    figures : list of Figures
        By frame; empty sums unless the subsample was taken.
    subsample : Subsample or None
    pool : Pool or None
        The candidates for check points.
    """

    sums: np.ndarray
    cleaned: np.ndarray
    figures: list[Figures]
    subsample: Subsample | None
    pool: Pool | None


@dataclass(frozen=True)
class _Written:
    """What is known of a chunk that has been written."""

    checksum: str
    tallies: dict[int, np.ndarray]
    cleaned: np.ndarray
    figures: Figures
    subsample: Subsample | None
    pool: Pool | None


@dataclass(frozen=True)
class Rasters:
    """A result's quantities, by name, as pyramids in the folder `location`.

    Work is recorded by shard, which no setting changes, so a run can resume with other workers.
    With `takes_subsample`, the same pass also collects each frame's `Figures`, and the last one's
    `Subsample`. With `sampling`, it takes candidates for check points.
    """

    location: str
    frames: Sequence[LabelledFrame]
    is_movie: bool
    tiles: Tiling
    names: Sequence[str] = ("labels",)
    takes_subsample: bool = False
    sampling: Sampling | None = None

    def pyramid(self, name: str) -> Pyramid:
        """Return where one quantity is stored."""
        first = self.frames[0]
        chunked = first.source.chunked
        dtype = np.dtype(np.uint8) if QUANTITIES[name].full_scale else first.dtype_of(name)
        return Pyramid(
            f"{self.location}/{name}",
            chunked.chunks,
            ndim=chunked.image.grid.ndim,
            dtype=dtype.name,
            # zstd takes twice the time on probabilities, to save a twentieth of the room.
            compression="lz4" if QUANTITIES[name].per_class else "zstd",
            channels=len(first.classes) if QUANTITIES[name].per_class else 0,
            frames=len(self.frames) if self.is_movie else 0,
        )

    def compute(self, executor: Executor) -> Pass:
        """Write level 0, keeping the shards that an interrupted run of the same job finished."""
        self._start()
        first = self.frames[0]
        if first.source.tokens and not first.source.token_folder:
            return self._with_stored_tokens(executor).compute(executor)
        if not first.cleanup:
            return self._run("Labelling", executor)
        # The clean-up looks into neighbouring tiles, which must not be labelled twice.
        plain = [frame.for_cleanup() for frame in self.frames]
        uncleaned = Rasters(f"{self.location}/uncleaned", plain, self.is_movie, self.tiles)
        before = uncleaned.compute(executor).sums[:, WHOLE, PIXELS].sum(axis=0)
        stored = uncleaned.pyramid("labels").each_frame()
        frames = [
            dataclasses.replace(frame, uncleaned=pyramid.array(0))
            for frame, pyramid in zip(self.frames, stored, strict=True)
        ]
        done = dataclasses.replace(self, frames=frames)._run("Cleaning", executor)
        require_classes_kept(first, before, done.cleaned)
        return done

    def build_pyramids(self, names: Sequence[str], executor: Executor) -> None:
        """Write some quantities' levels after the first."""
        for name in names:
            halving = QUANTITIES[name].halving
            build_levels(self.pyramid(name), halving, executor, "Building the pyramid")

    def _run(self, stage: str, executor: Executor) -> Pass:
        """Write every shard, and add up their records."""
        first = self.frames[0]
        chunked = first.source.chunked
        regions = len(first.regions.names) if first.regions else 0
        sums = np.zeros((len(self.frames), regions + 1, 2, len(first.classes)))
        cleaned = np.zeros(len(first.classes))
        figures = [Figures()] * len(self.frames)
        subsamples = []
        pool = self.sampling.joined([]) if self.sampling else None
        items = labelled_tiles(self.frames, in_whole_shards(self.tiles, self._shards))
        outcomes = executor.map(stage, Rasters._write, self, items)
        for item, records in zip(items, outcomes, strict=True):
            for record in records:
                for region, values in record["tallies"]:
                    sums[item.frame_number, region] += values
                figures[item.frame_number] += Figures(*record["figures"])
                cleaned += record["cleaned"]
                for number, arrays in record["subsample"]:
                    subsamples.append((chunked.chunks[number], Subsample(*map(unpack, arrays))))
            if self.sampling and pool:
                pools = [pool_from_record(record["pool"]) for record in records]
                pool = self.sampling.joined([pool, *pools])
        subsample = Subsample.joined(subsamples, chunked) if self.takes_subsample else None
        return Pass(sums, cleaned, figures, subsample, pool)

    @property
    def _shards(self) -> Tiling:
        return shard_tiling(self.frames[0].source.chunked.chunks)

    def _with_stored_tokens(self, executor: Executor) -> "Rasters":
        """Run a model's network first, because neighbouring tiles share its windows."""
        frames = []
        for number, frame in enumerate(self.frames):
            folder = f"{self.location}/tokens/{number}"
            source = dataclasses.replace(frame.source, token_folder=folder)
            frames.append(frame.with_source(source))
        chunked = frames[0].source.chunked
        boxes = map(chunked.window, filter(frames[0].is_labelled, chunked.chunks))
        tokens = [frame.source.tokens for frame in frames if frame.source.tokens]
        store_tokens(tokens, boxes, executor)
        return dataclasses.replace(self, frames=frames)

    def _start(self) -> None:
        grid = dataclasses.asdict(self.frames[0].source.chunked.image.grid)
        settings = _RECORD_VERSION, grid, self.is_movie, self.names, self.takes_subsample
        sampling = dataclasses.astuple(self.sampling) if self.sampling else None
        content_hash = digest([frame.content_hash for frame in self.frames], *settings, sampling)
        if storage.read_record(f"{self.location}/job.json") != content_hash:
            storage.remove(f"{self.location}/job.json")
            storage.remove(self.location)
            for name in self.names:
                self.pyramid(name).array(0).create()
            storage.write_record(f"{self.location}/job.json", content_hash)

    def _write(self, item: FrameTile) -> list[Record]:
        """Write the unfinished shards in a box of one frame, and return the records of all."""
        frame_number, box = item
        frame = self.frames[frame_number]
        shards = self._shards
        require_visible(f"{self.location}/job.json", self.location)
        arrays = [
            dataclasses.replace(self.pyramid(name).array(0), frame=frame_number)
            for name in self.names
        ]
        records = {
            shard: self._finished(frame_number, shard, arrays) for shard in shards.touching(box)
        }
        waiting = [shard for shard, record in records.items() if record is None]
        unfinished = [box] if len(waiting) == len(records) else [shards[n] for n in waiting]
        tiles = [tile & span for span in unfinished for tile in self.tiles.cells_in(span)]
        written = collections.defaultdict[int, dict[int, _Written]](dict)
        for tile in tiles:
            for pixels in frame.chunks_in(tile):
                if frame.is_labelled(pixels.chunk):
                    shard = shards.number(pixels.chunk.start)
                    number = frame.source.chunked.chunks.number(pixels.chunk.start)
                    written[shard][number] = self._write_chunk(frame_number, pixels, number, arrays)
        for shard in waiting:
            records[shard] = _record_of(dict(sorted(written[shard].items())), self.sampling)
            storage.write_record(self._record_path(frame_number, shard), records[shard])
        return list(filter(None, records.values()))

    def _write_chunk(
        self, frame_number: int, pixels: ChunkPixels, number: int, arrays: list[ChunkFiles]
    ) -> _Written:
        frame = self.frames[frame_number]
        rasters = []
        for name, array in zip(self.names, arrays, strict=True):
            raster = _as_stored(QUANTITIES[name], pixels).astype(array.dtype, copy=False)
            array.write_chunk(number, raster)
            rasters.append(raster)
        figures = chunk_figures(frame, pixels) if self.takes_subsample else Figures()
        subsample = None
        if self.takes_subsample and frame is self.frames[-1]:
            subsample = Subsample.of_chunk(frame, pixels)
        count = len(frame.classes)
        tallies = tally(pixels, frame.source.chunked.image.grid, count)
        cleaned = tallies[WHOLE][PIXELS]
        if pixels.cleaned is not None and frame.edits:
            cleaned = count_values(pixels.cleaned, 1 + count)[1:]
        pool = self.sampling.pool_of(frame, frame_number, pixels) if self.sampling else None
        return _Written(checksum(*rasters), tallies, cleaned, figures, subsample, pool)

    def _finished(self, frame_number: int, shard: int, arrays: list[ChunkFiles]) -> Record | None:
        """Return a shard's record, if its chunks are all intact."""
        record = storage.read_record(self._record_path(frame_number, shard))
        if record is None:
            return None
        for number, expected in record["written"]:
            if checksum(*(array.read_chunk(number) for array in arrays)) != expected:
                return None
        self.frames[frame_number].source.check(self._shards[shard])
        return record

    def _record_path(self, frame_number: int, shard: int) -> str:
        number = frame_number * len(self._shards) + shard
        return f"{self.location}/done/{number // _RECORDS_PER_FOLDER}/{number}.json"


def _record_of(chunks: dict[int, _Written], sampling: Sampling | None) -> Record:
    """Return the JSON that marks a shard as finished."""
    tallies: dict[int, np.ndarray] = {}
    figures = Figures()
    subsamples = []
    for number, chunk in chunks.items():
        for region, values in chunk.tallies.items():
            tallies[region] = tallies.get(region, 0.0) + values
        figures += chunk.figures
        if chunk.subsample:
            arrays = [pack(chunk.subsample.ids), pack(chunk.subsample.unfamiliarity)]
            subsamples.append((number, arrays))
    pools = [chunk.pool for chunk in chunks.values() if chunk.pool]
    return {
        "pool": pool_record(sampling.joined(pools)) if sampling else None,
        "written": [(number, chunk.checksum) for number, chunk in chunks.items()],
        "tallies": [(region, values.tolist()) for region, values in tallies.items()],
        "cleaned": np.sum([chunk.cleaned for chunk in chunks.values()], axis=0).tolist(),
        "figures": dataclasses.astuple(figures),
        "subsample": subsamples,
    }


def remove_rasters(location: str, tiles: Tiling, executor: Executor) -> None:
    """Have the workers delete the largest levels of large `Rasters`, which is slow for one."""
    if len(tiles) > _TILES_REMOVED_ALONE:
        storage.remove(f"{location}/job.json")
        parents = [location, f"{location}/uncleaned"]
        pyramids = [f"{parent}/{name}" for parent in parents for name in QUANTITIES]
        levels = [f"{pyramid}/{level}" for pyramid in pyramids for level in (0, 1)]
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
