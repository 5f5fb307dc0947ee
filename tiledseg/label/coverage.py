"""Which chunks must be indexed for some regions to be labelled."""

from tiledseg.drawn.regions import Regions
from tiledseg.errors import InputError
from tiledseg.pipeline.indexing.ids import IdSource, StoredIds
from tiledseg.pipeline.source.chunked_image import ChunkedImage


def chunks_for(regions: Regions | None, chunked: ChunkedImage) -> frozenset[int] | None:
    """Return the chunks whose ids the labels in some regions depend on; None if that is all."""
    if regions is None:
        return None
    numbers = regions.chunks_near(chunked.chunks, chunked.halo)
    return frozenset(numbers) if len(numbers) < len(chunked.chunks) else None


def require_indexed(source: IdSource, regions: Regions | None) -> None:
    """Refuse to label what an index for some regions has left out."""
    if isinstance(source, StoredIds) and source.indexed is not None:
        wanted = chunks_for(regions, source.chunked)
        if not (wanted and wanted <= source.indexed):
            raise InputError(
                f"the index {source.store.location} covers only some regions; build it again with "
                "the `regions=` that you need, or with none, which adds what is missing"
            )
