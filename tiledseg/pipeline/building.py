"""Building an index, or taking up one that exists: stages 1 to 3 in order, under a lock."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from tiledseg.box import Tiling
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.image import Image, open_image
from tiledseg.io.locking import locked
from tiledseg.io.options import ImageOptions
from tiledseg.pipeline import copies
from tiledseg.pipeline.index import Index
from tiledseg.pipeline.manifest import copy_name, manifest_of, require_settings
from tiledseg.pipeline.merge import merge_chunks
from tiledseg.pipeline.pilot import fit_pilot
from tiledseg.pipeline.reader import Reader, TileFeatures
from tiledseg.pipeline.records import Pilot
from tiledseg.pipeline.runner import Runner, require_shared
from tiledseg.pipeline.scratch import Scratch
from tiledseg.pipeline.select import select_chunks
from tiledseg.pipeline.store import IndexStore
from tiledseg.pipeline.tiles import choose_tiles
from tiledseg.progress import Note, Progress, silent


@dataclass
class Build:
    """An index under construction. Each stage does only what is still undone."""

    store: IndexStore
    reader: Reader
    delta: float | None
    tiles: Tiling
    runner: Runner
    tiles_indexed: int = 0

    def pilot(self) -> Pilot:
        """Stage 1: fit the embedding, choose delta, and select the pilot set."""
        if (pilot := self.store.read_pilot()) is None:
            self.store.mark_unfinished()
            pilot = fit_pilot([self.reader], self.delta, self.runner)
            self.store.write_pilot(pilot)
        return pilot

    def select(self) -> None:
        """Stage 2: index the chunks that need it, and check the others against their pixels."""
        done = select_chunks(self.store, self.reader, self.pilot(), self.tiles, self.runner)
        self.tiles_indexed += done

    def merge(self) -> Index:
        """Stage 3: merge the chunks' representatives, and return the finished index."""
        pilot = self.pilot()
        merged = self.store.read_merged()
        if merged is None or not self.store.has_tables(len(self.reader.chunks)):
            merged = merge_chunks(self.store, pilot, len(self.reader.chunks), self.runner)
        index = Index(self.store, self.reader, pilot, merged, self.tiles_indexed)
        if index.is_constant:
            self.runner.progress(
                Note("The image is constant: no stroke can tell its pixels apart.")
            )
        return index


def check_delta(delta: float | None) -> None:
    """Refuse a novelty threshold that is not a positive number."""
    if delta is not None and not 0 < delta < np.inf:
        raise InputError(f"`delta=` must be a positive number, not {delta}")


def open_reader(image: Image, features: Any) -> Reader:
    """Pair an image with the user's own features, if any."""
    if features is not None and not isinstance(features, TileFeatures | Image):
        features = open_image(features, axes="c" + "zyx"[-image.grid.ndim :])
    return Reader.of(image, features)


@contextlib.contextmanager
def building(
    image: Any,
    path: storage.PathLike | None,
    *,
    delta: float | None = None,
    features: Any = None,
    tile: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[ImageOptions],
) -> Iterator[Build]:
    """Lock an index and prepare it for its stages. The parameters are `build_index`'s."""
    check_delta(delta)
    reader = open_reader(open_image(image, **options), features)
    tiles = choose_tiles(reader, tile)
    if path is None:
        scratch = Scratch()
        store = IndexStore(scratch.location, scratch)
    else:
        store = IndexStore(storage.locate(path))
    own = [store.path(copy_name(number)) for number in (0, 1)]
    refuse_overlap(store.location, [found for found in reader.locations if found not in own])
    store.refuse_foreign()
    is_new = not storage.exists(store.location)
    waiting = Note(f"Waiting for another run to finish with {store.location}")
    with locked(store.location, store.location, lambda: progress(waiting)):
        try:
            reader = _prepare(store, reader, delta and float(delta), overwrite)
            yield Build(store, reader, delta, tiles, Runner(progress))
        except InputError:
            if is_new and store.read_pilot() is None:  # Bad input leaves nothing behind.
                storage.remove(store.location)
            raise


def _prepare(store: IndexStore, reader: Reader, delta: float | None, overwrite: bool) -> Reader:
    """Check or write the manifest, and return a reader that every worker can use."""
    manifest, stored = manifest_of(store, reader, delta), store.read_manifest()
    if stored is not None and not overwrite:
        require_settings(store, stored["settings"], manifest["settings"])
    elif overwrite:
        if any(location.startswith(store.path("")) for location in reader.locations):
            raise InputError(
                f"{store.location} holds the only copy of its image; choose another name"
            )
        store.clear()
    if stored is None or overwrite:
        store.write_manifest(manifest)
    require_shared(store.location, reader.locations)
    reader = reader.with_images([_stored(store, n, image) for n, image in enumerate(reader.images)])
    if pilot := store.read_pilot():
        number, expected = next(iter(pilot.checksums.items()))
        store.require_same(reader.read(reader.chunks[number]), reader.chunks[number], expected)
    if stored is not None and stored["images"] != manifest["images"]:
        store.write_manifest(manifest)
    return reader


def _stored(store: IndexStore, number: int, image: Image) -> Image:
    if image.handle.location is not None:
        return image
    location = store.path(copy_name(number))
    if not copies.is_complete(location):
        copies.copy_image(image, location)
    elif not copies.matches_copy(image, location):
        raise store.stale("the array's values have changed")
    return image.moved_to(location)


def build_index(
    image: Any,
    path: storage.PathLike | None = None,
    *,
    delta: float | None = None,
    features: Any = None,
    tile: int | None = None,
    overwrite: bool = False,
    verify: bool = True,
    progress: Progress = silent,
    **options: Unpack[ImageOptions],
) -> Index:
    """Run the pass that does not depend on strokes. An unfinished index resumes.

    Parameters
    ----------
    image : path, URL, Image, or numpy, zarr, dask or xarray array
        Files and stores are referred to by path. Other arrays are copied into the index, once.
    path : path or URL, optional
        Where to keep the index. Without it, a temporary folder lasts while the index is in use.
    delta : float, optional
        The novelty threshold. By default, that which selects about 2,000 of the pilot's pixels.
    features : TileFeatures, or array of shape (features, [z,] y, x), optional
        In place of the built-in bank.
    tile : int, optional
        Side, in pixels, of one task's work. It changes nothing in the index.
    overwrite : bool
        Discard an index that is there.
    verify : bool
        Check all of a finished index now. Otherwise each part is checked when it is used.
    progress : callable, optional
    **options
        See `ImageOptions`.

    Returns
    -------
    Index

    Raises
    ------
    StaleIndexError
        If the index there was built from other pixels or settings, and `overwrite` is not set.
    """
    settings: Any = {"delta": delta, "features": features, "tile": tile, "overwrite": overwrite}
    with building(image, path, progress=progress, **settings, **options) as build:
        build.pilot()
        if verify or build.store.read_merged() is None:
            build.select()
        return build.merge()
