"""One module for each image format. Each has a function that returns a `source.Source`."""

from collections.abc import Callable

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images import (
    czi,
    geotiff,
    hdf5,
    lif,
    mrc,
    nd2,
    nifti,
    ome_tiff,
    ome_zarr,
    picture,
    raw,
    slide,
    stack,
    tiff,
)
from tiledseg.io.images.failures import reading, require_local
from tiledseg.io.images.series import require_first_series
from tiledseg.io.images.source import Source

_HEADER_BYTES = 132  # DICOM's signature ends there.
_CONVERT = "convert it with bioformats2raw"
_RAW_PHOTO = "a camera's raw file; develop it, and save it as TIFF"
_ONLY_OUTWARDLY_TIFF = {
    ".vsi": f"an Olympus VSI slide, which holds only previews of the files beside it; {_CONVERT}",
    ".ims": f"in the format of Imaris 3; save it in a later Imaris, or {_CONVERT}",
    **dict.fromkeys((".arw", ".cr2", ".nef"), _RAW_PHOTO),
}


def open_source(location: str, series: int | None = None, is_mask: bool = False) -> Source:
    """Open an image file or store, by its content where that tells the format.

    A mask is opened for its stored values, without its palette or inversion.
    """
    with reading(location):
        if storage.is_pattern(location) or storage.is_plain_folder(location):
            if storage.exists(f"{location}/attributes.json"):
                raise InputError(f"{location} is an N5 container; export it as OME-Zarr or TIFF")
            return stack.open_stack(location, lambda file: open_source(file, series, is_mask))
        storage.require_present(location)
        if storage.is_folder(location):
            return ome_zarr.open_zarr(location, series)
        return _open_file(location, series, is_mask)


def _open_file(location: str, series: int | None, is_mask: bool) -> Source:
    name = location.lower()
    if name.endswith(ome_tiff.COMPANION_SUFFIXES):
        return tiff.open_tiff(ome_tiff.first_file(location), series, is_mask, companion=location)
    # Read first, because the formats' libraries do not tell a refusal from damage.
    with storage.open_binary(location) as file:
        start = file.read(_HEADER_BYTES)
    for suffixes, open_local in _LOCAL_READERS.items():
        if name.endswith(suffixes):
            require_local(location)
            return open_local(location, series)
    if start.startswith(tiff.SIGNATURES):
        for suffix, problem in _ONLY_OUTWARDLY_TIFF.items():
            if name.endswith(suffix):
                raise InputError(f"{location} is {problem}")
        return tiff.open_tiff(location, series, is_mask)
    if start.startswith(picture.SIGNATURES):
        require_first_series(series, location)
        return geotiff.with_sidecars(picture.open_picture(location, is_mask), location)
    if start.startswith(raw.NPY_SIGNATURE):
        require_first_series(series, location)
        require_local(location)
        return raw.open_npy(location)
    if name.endswith(("json", ".shp", ".roi", ".labeling")):
        raise InputError(f"{location} holds annotations, but a raster is expected in its place")
    if name.endswith(".zip"):
        raise InputError(f"{location} is an archive; unpack it, and name the file or folder")
    if not name.endswith(".nc") and hdf5.is_hdf5(location):
        return hdf5.open_hdf5(location, series)
    if start.startswith(b"MATLAB"):
        raise InputError(f"{location} is in MATLAB's older format; save it with -v7.3")
    if start.endswith(b"DICM"):
        return slide.open_slide(location, series)
    source = geotiff.if_readable(location, series) if start else None
    if source is None:
        raise InputError(
            f"{location} is empty, or not in a format that tiledseg reads (zarr, TIFF, slides, "
            "PNG, JPEG, npy, HDF5, Imaris, CZI, ND2, LIF, MRC, NIfTI, and with the geo extra all "
            "that GDAL opens)"
        )
    return source


_LOCAL_READERS: dict[tuple[str, ...], Callable[[str, int | None], Source]] = {
    slide.SUFFIXES: slide.open_slide,
    (".czi",): czi.open_czi,
    (".nd2",): nd2.open_nd2,
    (".lif",): lif.open_lif,
    mrc.SUFFIXES: mrc.open_mrc,
    nifti.SUFFIXES: nifti.open_nifti,
}
