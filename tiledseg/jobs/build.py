"""Building an index, or checking and repairing one that exists."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from tiledseg.box import Tiling
from tiledseg.drawn.regions import regions_of
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.image import Image, image_with, moved_to
from tiledseg.io.locking import locked, require_held
from tiledseg.jobs.index import Index
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_INDEXING, Options
from tiledseg.pipeline.execution import staging
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.indexing.manifest import (
    copy_name,
    manifest_of,
    network_of,
    require_settings,
    shards_of,
)
from tiledseg.pipeline.indexing.merge import merge_chunks
from tiledseg.pipeline.indexing.pilot import fit_pilot
from tiledseg.pipeline.indexing.records import Pilot
from tiledseg.pipeline.indexing.select import Selection, select_chunks
from tiledseg.pipeline.indexing.store import IndexStore, Pages
from tiledseg.pipeline.indexing.tokens import Tokens, store_tokens
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles
from tiledseg.progress import Note, Progress, silent
from tiledseg.results.result import chunks_for


@dataclass
class Build:
    """An index under construction. Each stage does only what is still undone."""

    store: IndexStore
    chunked: ChunkedImage
    delta: float | None
    tiles: Tiling
    executor: Executor
    wanted: frozenset[int] | None = None
    tiles_indexed: int = 0

    @property
    def is_finished(self) -> bool:
        """Whether the index has been merged, with all the chunks that are wanted."""
        merged = self.store.read_merged()
        return merged is not None and merged.covers(self.wanted)

    def pilot(self) -> Pilot:
        """Fit the embedding, choose delta, and select the pilot set."""
        if (pilot := self.store.read_pilot()) is None:
            self.store.mark_unfinished()
            pilot = fit_pilot([self.chunked], self.delta, self.executor)
            self.store.write_pilot(pilot)
        return pilot

    def select(self) -> None:
        """Index the chunks that need it, and check the others against their pixels."""
        store, pilot = self.store, self.pilot()
        if not self.is_finished:
            store.require_writable()
        self.tiles_indexed += select_chunks(
            store,
            Selection(self.chunked, pilot),
            self._shards,
            self.tiles,
            self.wanted,
            self.executor,
        )
        if (network := self.chunked.features.network) and pilot.tokens and not store.is_read_only:
            chunks = self.wanted and [
                self.chunked.window(self.chunked.chunks[n]) for n in self.wanted
            ]
            tokens = Tokens(self.chunked, network, pilot.tokens, store.path("tokens"))
            store_tokens([tokens], chunks or None, self.executor)
        # Every chunk has now been checked, so an image at a new path is known to be the same.
        stored, manifest = store.read_manifest() or {}, manifest_of(store, self.chunked, self.delta)
        if stored.get("images") != manifest["images"] and not store.is_read_only:
            store.write_manifest(stored | {"images": manifest["images"]})

    @property
    def _shards(self) -> Tiling:
        return shards_of(self.chunked, self.store.read_manifest() or {})

    def merge(self) -> Index:
        """Merge the chunks' representatives, and return the finished index."""
        pilot, merged = self.pilot(), self.store.read_merged()
        pages = Pages(self.chunked.chunks, self._shards)
        if not (
            merged
            and merged.covers(self.wanted)
            and self.store.has_tables(pages.holding(self.wanted))
        ):
            require_held(self.store.location)
            merged = merge_chunks(self.store, pilot, pages, self.wanted, self.executor)
        index = Index(self.store, self.chunked, pilot, merged, self.tiles_indexed)
        if index.is_constant:
            self.executor.progress(
                Note("The image is constant: no stroke can tell its pixels apart.", is_warning=True)
            )
        return index


@takes(*FOR_INDEXING)
def building(
    image: object,
    path: storage.PathLike | None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: object,
) -> contextlib.AbstractContextManager[Build]:
    """Lock an index and prepare it for its stages. The parameters are `build_index`'s."""
    return _building(image, path, Options.allowing(FOR_INDEXING, options), progress, overwrite)


@contextlib.contextmanager
def _building(
    image: object,
    path: storage.PathLike | None,
    options: Options,
    progress: Progress,
    overwrite: bool,
) -> Iterator[Build]:
    delta, stride, features = options.delta, options.stride, options.features
    store = IndexStore.temporary() if path is None else IndexStore(storage.locate(path))
    stored = None if overwrite else store.read_manifest()
    # An index that is there keeps its stride and its network, unless others are asked for.
    steps = tuple(stored["settings"]["stride"]) if stored and stride is None else stride
    features = network_of(stored) if features is None else features
    chunked = ChunkedImage.of(image_with(image, options), features, steps)
    if chunked.image.times:
        raise InputError("an index is of one time point; choose one with `time=`")
    tiles = choose_tiles(chunked, options.tile)
    regions = regions_of(options, chunked.image, silent)
    wanted = chunks_for(regions, chunked) if regions else None
    if chunked.features.network and not store.read_merged():
        chunked.features.network.fetch()  # Missing weights are reported before any work.
    own = [store.path(copy_name(number)) for number in (0, 1)]
    refuse_overlap(store.location, [found for found in chunked.locations if found not in own])
    store.refuse_foreign()
    is_new = not storage.exists(store.location)
    waiting = Note(f"Waiting for another run to finish with {store.location}")
    lock = locked(store.location, store.location, lambda: progress(waiting))
    with contextlib.nullcontext() if store.is_read_only else lock:
        try:
            chunked = _prepare(store, chunked, delta, overwrite)
            if wanted and (merged := store.read_merged()):  # What is indexed stays indexed.
                wanted = merged.chunks and wanted | merged.chunks
            yield Build(store, chunked, delta, tiles, Executor(progress), wanted)
        except InputError:
            if is_new and store.read_pilot() is None:  # Bad input leaves nothing behind.
                storage.remove(store.location)
            raise


def _prepare(
    store: IndexStore, chunked: ChunkedImage, delta: float | None, overwrite: bool
) -> ChunkedImage:
    """Check or write the manifest, and return the image in a form that every worker can read."""
    manifest, stored = manifest_of(store, chunked, delta), store.read_manifest()
    if overwrite:
        if any(location.startswith(store.path("")) for location in chunked.locations):
            raise InputError(
                f"{store.location} holds the only copy of its image; choose another name"
            )
        storage.require_writable(store.path("index.json"))
        store.clear()
    elif stored is not None:
        require_settings(store, stored["settings"], manifest["settings"])
    if stored is None or overwrite:
        store.require_writable()
        if stored is None:  # Without its manifest, what is there may be of other settings.
            store.mark_unfinished()
        store.write_manifest(stored := manifest)
    is_elsewhere = [e["location"] for e in stored["images"]] != [
        e["location"] for e in manifest["images"]
    ]
    if is_elsewhere:  # Before an array is copied in, or a copy is set aside.
        _spot_check(store, chunked, is_required=staging.is_complete(store.path(copy_name(0))))
    require_shared(None if store.is_read_only else store.location, chunked.locations)
    chunked = chunked.with_images([_stored(store, n, one) for n, one in enumerate(chunked.images)])
    _spot_check(store, chunked)
    return chunked


def _spot_check(store: IndexStore, chunked: ChunkedImage, is_required: bool = False) -> None:
    """Compare one chunk with the index, which finds most wrong images at once."""
    if pilot := store.read_pilot():
        number, expected = next(iter(pilot.checksums.items()))
        chunk = chunked.chunks[number]
        store.require_same(chunked.features.checksum(chunked.read(chunk)), expected, chunk)
    elif is_required:
        raise store.stale("it was begun for another image")


def _stored(store: IndexStore, number: int, image: Image) -> Image:
    if image.location is not None:
        return image
    location = store.path(copy_name(number))
    if not staging.is_complete(location):
        if store.is_read_only:
            return staging.shareable(image)
        staging.copy_image(image, location)
    elif not staging.matches_copy(image, location):
        raise store.stale("the array's values have changed")
    return moved_to(image, location, store.owner)


@takes(*FOR_INDEXING)
def build_index(
    image: object,
    path: storage.PathLike | None = None,
    *,
    overwrite: bool = False,
    verify: bool = True,
    progress: Progress = silent,
    **options: object,
) -> Index:
    """Run the pass that does not depend on strokes. An unfinished index resumes.

    With `regions`, only the chunks that they need are indexed, and a later call can add more.

    Parameters
    ----------
    image : path, URL, Image, or numpy, zarr, dask or xarray array
        Files and stores are referred to by path. Other arrays are copied into the index, once.
    path : path or URL, optional
        Where to keep the index. Without it, a temporary folder lasts while the index is in use.
    overwrite : bool
        Discard an index that is there.
    verify : bool
        Check all of a finished index now. Otherwise each part is checked when it is used.
    progress : callable, optional

    Returns
    -------
    Index

    Raises
    ------
    StaleIndexError
        If the index there was built from other pixels or settings, and `overwrite` is not set.
    """
    given = Options.allowing(FOR_INDEXING, options)
    return index_for(image, path, given, progress, overwrite, verify)


def index_for(
    image: object,
    path: storage.PathLike | None,
    options: Options,
    progress: Progress,
    overwrite: bool,
    verify: bool,
) -> Index:
    """Do `build_index`'s work."""
    with _building(image, path, options, progress, overwrite) as build:
        build.pilot()
        if verify or not build.is_finished:
            build.select()
        return build.merge()
