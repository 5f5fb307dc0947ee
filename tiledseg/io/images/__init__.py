"""One module for each image format. Each has a function that returns a `source.Source`."""

import contextlib
from collections.abc import Iterator

from tiledseg.errors import InputError, TiledsegError
from tiledseg.io import storage
from tiledseg.io.images import arrays, geotiff, ome_tiff, ome_zarr, picture, slide, tiff
from tiledseg.io.images.source import Source, choose_series


def open_source(location: str, series: int | None = None, is_mask: bool = False) -> Source:
    """Open an image file or store, by its content where that tells the format.

    A mask is opened for its stored values, without its palette or inversion.
    """
    with reading(location):
        storage.require_present(location)
        if storage.is_folder(location):
            return ome_zarr.open_zarr(location, series)
        if location.lower().endswith(ome_tiff.COMPANION_SUFFIXES):
            return tiff.open_tiff(ome_tiff.first_file(location), series, is_mask, location)
        if location.lower().endswith(slide.SUFFIXES):
            return slide.open_slide(location, series)
        with storage.open_binary(location) as file:
            start = file.read(8)
        if start.startswith(tiff.SIGNATURES):
            return tiff.open_tiff(location, series, is_mask)
        choose_series([""], series, location)
        if start.startswith(picture.SIGNATURES):
            return geotiff.with_sidecars(picture.open_picture(location, is_mask), location)
        if start.startswith(arrays.NPY_SIGNATURE):
            return arrays.open_npy(location)
    if location.lower().endswith("json"):
        raise InputError(f"{location} holds annotations, but a raster is expected in its place")
    raise InputError(
        f"{location} is empty, or not in a format that tiledseg reads "
        "(zarr, TIFF, slides, PNG, JPEG, npy)"
    )


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Report any decoder's failure as bad input; each library has error classes of its own."""
    try:
        yield
    except (TiledsegError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"no permission to read {name}: {error}") from error
    except NotImplementedError as error:
        raise InputError(f"{name} is stored in a way that cannot be decoded: {error}") from error
    except Exception as error:
        raise InputError(f"cannot read {name}; is it truncated or damaged? ({error})") from error
