"""A finished index, with what jobs on it leave for each other."""

from dataclasses import dataclass, field

from tiledseg.classify.fit import Memory
from tiledseg.drawn.rasterize import RasterCache
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.id_pyramid import IdPyramid
from tiledseg.pipeline.indexing.ids import StoredIds
from tiledseg.pipeline.indexing.manifest import shards_of
from tiledseg.pipeline.indexing.records import Merged, Pilot
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress, silent


@dataclass(eq=False)
class StoredIndex:
    """What lies behind an `Index`.

    Attributes
    ----------
    ids : StoredIds
    coverage, tiles_indexed
        See `Index`.
    rasters, memory
        The last strokes' pixels and samples, which make a correction quick.
    """

    ids: StoredIds
    coverage: float
    tiles_indexed: int = 0
    rasters: RasterCache = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)
    _id_pyramid: IdPyramid | None = None

    @classmethod
    def of(
        cls, store: IndexStore, chunked: ChunkedImage, pilot: Pilot, merged: Merged
    ) -> "StoredIndex":
        """Return the index that has these records."""
        ids = StoredIds(
            chunked,
            pilot,
            representatives=merged.points,
            content_hash=merged.index_hash,
            store=store,
            shards=shards_of(chunked, store.read_manifest() or {}),
            merge_id=merged.merge_id,
            indexed=merged.chunks,
            token_folder=store.path("tokens"),
        )
        return cls(ids, merged.coverage)

    @property
    def location(self) -> str:
        """Its folder."""
        return self.ids.store.location

    @property
    def is_constant(self) -> bool:
        """Whether all pixels look alike."""
        return len(self.ids.representatives) == 1

    def id_pyramid(self, progress: Progress = silent) -> IdPyramid:
        """Return the subsampled ids behind `Result.pyramid`. They are built once, and stored."""
        if self._id_pyramid is None:
            self._id_pyramid = IdPyramid.of(self.ids, Executor(progress))
        return self._id_pyramid
