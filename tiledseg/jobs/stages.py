"""The stages that build an index, or check and repair one that exists."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from tiledseg.box import Tiling
from tiledseg.drawn.regions import regions_of
from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.image import Image, image_with, moved_to
from tiledseg.io.locking import locked, require_held
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.json_types import Record
from tiledseg.label.coverage import chunks_for
from tiledseg.options.groups import Options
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

Outcome = TypeVar("Outcome")

_ATTEMPTS = 3


@dataclass
class Stages:
    """An index under construction, of the `wanted` chunks or of all.

    Each stage does only what is still undone.
    """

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
        pilot = self.store.read_pilot()
        if pilot is None:
            self.store.mark_unfinished()
            pilot = fit_pilot([self.chunked], self.delta, self.executor)
            self.store.write_pilot(pilot)
        return pilot

    def select(self) -> None:
        """Index the chunks that need it, and check the others against their pixels."""
        pilot = self.pilot()
        if not self.is_finished:
            self.store.require_writable()
        selection = Selection(self.chunked, pilot)
        self.tiles_indexed += select_chunks(
            self.store, selection, self._shards, self.tiles, self.wanted, self.executor
        )
        if not self.store.is_read_only:
            self._store_tokens(pilot)
            self._record_moved_image()

    def merge(self) -> StoredIndex:
        """Merge the chunks' representatives, and return the finished index."""
        pilot = self.pilot()
        pages = Pages(self.chunked.chunks, self._shards)
        merged = self.store.read_merged()
        is_enough = merged is not None and merged.covers(self.wanted)
        if merged is None or not (is_enough and self.store.has_tables(pages.holding(self.wanted))):
            require_held(self.store.location)
            merged = merge_chunks(self.store, pilot, pages, self.wanted, self.executor)
        index = StoredIndex.of(self.store, self.chunked, pilot, merged)
        index.tiles_indexed = self.tiles_indexed
        if index.is_constant:
            self.executor.progress(
                Note("The image is constant: no stroke can tell its pixels apart.", is_warning=True)
            )
        return index

    @property
    def _shards(self) -> Tiling:
        return shards_of(self.chunked, self.store.read_manifest() or {})

    def _store_tokens(self, pilot: Pilot) -> None:
        chunked = self.chunked
        if not (chunked.features.network and pilot.tokens):
            return
        tokens = Tokens(chunked, chunked.features.network, pilot.tokens, self.store.path("tokens"))
        windows = [chunked.window(chunked.chunks[number]) for number in self.wanted or ()]
        store_tokens([tokens], windows or None, self.executor)

    def _record_moved_image(self) -> None:
        """Once every chunk has been checked, an image at a new path is known to be the same."""
        stored = self.store.read_manifest() or {}
        images = manifest_of(self.store, self.chunked, self.delta)["images"]
        if stored.get("images") != images:
            self.store.write_manifest(stored | {"images": images})


def index_for(
    image: object,
    path: storage.PathLike | None,
    options: Options,
    progress: Progress,
    *,
    overwrite: bool,
    verify: bool,
) -> StoredIndex:
    """Do `build_index`'s work."""
    with locked_stages(image, path, options, progress, overwrite) as stages:
        stages.pilot()
        if verify or not stages.is_finished:
            stages.select()
        return stages.merge()


def repairing(
    build: Callable[[bool], StoredIndex],
    work: Callable[[StoredIndex], Outcome],
    progress: Progress,
    rebuild: bool,
) -> tuple[StoredIndex, Outcome]:
    """Do some work on an index, again if need be. `build` is told whether to overwrite it."""
    overwrite = False
    tiles_indexed = 0
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            index = build(overwrite)
            tiles_indexed += index.tiles_indexed
            index.tiles_indexed = tiles_indexed
            outcome = work(index)
            break
        except (StaleIndexError, DamagedIndexError) as error:
            overwrite = isinstance(error, StaleIndexError)
            if overwrite and not rebuild:
                raise InputError(
                    f"{error}; choose another index, or give `overwrite=True`"
                ) from error
            if not attempts_left:
                raise
            progress(Note(f"Indexing again, because {error.args[0]}."))
    return index, outcome


@contextlib.contextmanager
def locked_stages(
    image: object,
    path: storage.PathLike | None,
    options: Options,
    progress: Progress,
    overwrite: bool,
) -> Iterator[Stages]:
    """Check the input, lock the index, and prepare it for its stages."""
    store = IndexStore.temporary() if path is None else IndexStore(storage.locate(path))
    chunked = _chunked(image, options, None if overwrite else store.read_manifest())
    tiles = choose_tiles(chunked, options.tile)
    wanted = chunks_for(regions_of(options, chunked.image, silent), chunked)
    if chunked.features.network and not store.read_merged():
        chunked.features.network.fetch()  # Missing weights are reported before any work.
    copies = [copy_name(number) for number in (0, 1)]
    inputs = [location for location in chunked.locations if store.entry_at(location) not in copies]
    refuse_overlap(store.location, inputs)
    store.refuse_foreign()
    is_new = not storage.exists(store.location)
    waiting = Note(f"Waiting for another run to finish with {store.location}")
    lock = locked(store.location, store.location, lambda: progress(waiting))
    with contextlib.nullcontext() if store.is_read_only else lock:
        try:
            chunked = _prepare(store, chunked, options.delta, overwrite)
            if wanted and (merged := store.read_merged()):  # What is indexed stays indexed.
                wanted = None if merged.chunks is None else wanted | merged.chunks
            yield Stages(store, chunked, options.delta, tiles, Executor(progress), wanted)
        except InputError:
            if is_new and store.read_pilot() is None:  # Bad input leaves nothing behind.
                storage.remove(store.location)
            raise


def _chunked(image: object, options: Options, stored: Record | None) -> ChunkedImage:
    """Open the image. An index that is there keeps its stride and network, unless told not to."""
    keeps_stride = options.stride is None
    stride = tuple(stored["settings"]["stride"]) if stored and keeps_stride else options.stride
    features = network_of(stored) if options.features is None else options.features
    chunked = ChunkedImage.of(image_with(image, options), features, stride)
    if chunked.image.times:
        raise InputError("an index is of one time point; choose one with `time=`")
    return chunked


def _prepare(
    store: IndexStore, chunked: ChunkedImage, delta: float | None, overwrite: bool
) -> ChunkedImage:
    """Check or write the manifest, and return the image in a form that every worker can read."""
    manifest = manifest_of(store, chunked, delta)
    stored = store.read_manifest()
    if overwrite:
        if any(map(store.entry_at, chunked.locations)):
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
        store.write_manifest(manifest)
    elif _locations(stored) != _locations(manifest):
        # Before an array is copied in, or a copy is set aside.
        _spot_check(store, chunked, is_required=staging.is_complete(store.path(copy_name(0))))
    require_shared(None if store.is_read_only else store.location, chunked.locations)
    images = [_stored(store, number, image) for number, image in enumerate(chunked.images)]
    chunked = chunked.with_images(images)
    _spot_check(store, chunked)
    return chunked


def _locations(manifest: Record) -> list[str]:
    return [image["location"] for image in manifest["images"]]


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
