"""Synthetic images with known answers, and GeoJSON to go with them."""

from dataclasses import dataclass

import numpy as np
import rasterio
import zarr
from scipy import ndimage

from tiledseg.box import Box
from tiledseg.classes import value_table
from tiledseg.drawn import strokes as drawn_strokes

COLOURS = np.array([(0, 0, 0), (235, 232, 236), (215, 130, 170), (110, 60, 150)])


@dataclass
class Scene:
    image: np.ndarray
    scribbles: np.ndarray
    truth: np.ndarray


def tissue(shape=(700, 1100), seed=0):
    """Blobs of smooth glass (1), pink stroma (2) and grainy purple epithelium (3)."""
    rng = np.random.default_rng(seed)
    coarse = ndimage.gaussian_filter(rng.normal(size=np.add(shape, 7) // 8), 5, mode="wrap")
    field = ndimage.zoom(coarse, 8, order=1)[: shape[0], : shape[1]]
    truth = (1 + np.digitize(field, np.quantile(field, [0.35, 0.7]))).astype(np.uint8)
    grain = ndimage.gaussian_filter(rng.normal(size=shape), 1.2) * np.array([0, 3, 40, 80])[truth]
    image = np.clip(COLOURS[truth] + grain[..., None] + rng.normal(size=(*shape, 3)), 0, 255)
    return Scene(image.astype(np.uint8), strokes_in(truth), truth)


def strokes_in(truth):
    """Three rows, kept well inside each region, as people draw."""
    inside = ndimage.minimum_filter(truth, 13) == ndimage.maximum_filter(truth, 13)
    scribbles = np.zeros_like(truth)
    for row in np.linspace(0, len(truth), 5, dtype=int)[1:-1]:
        scribbles[row] = truth[row] * inside[row]
    return scribbles


def as_zarr(array, path, chunks=256, **options):
    chunks = (chunks, chunks, *array.shape[2:]) if isinstance(chunks, int) else chunks
    zarr.create_array(path, data=array, chunks=chunks, **options)
    return path


def feature(kind, coordinates, name=None, plane=None, **properties):
    geometry = {"type": kind, "coordinates": coordinates} | ({"plane": plane} if plane else {})
    if name is not None:
        properties |= {"objectType": "annotation", "classification": {"name": name}}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features, crs=None):
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return {"type": "FeatureCollection", "features": list(features), **named}


def rectangle(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def files_in(folder):
    """Every path under a folder, with the contents of the files."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def pixels_of(image):
    """The whole working grid of an opened image, as a block."""
    return image.read(Box.of_shape(image.grid.shape))


def raster_of(strokes):
    """Strokes as a mask of their classes' values, without a z axis of one plane."""
    whole = Box.of_shape(drawn_strokes.raster_of(strokes).tiling.shape)
    drawn = value_table(strokes.classes)[strokes.read(whole)]
    return drawn[0] if len(drawn) == 1 else drawn


def halves(shape=(96, 128), seed=0):
    """A small RGB picture, dark on the left and light on the right, with a stroke on each."""
    truth = np.broadcast_to(1 + (np.arange(shape[1]) >= shape[1] // 2), shape).astype(np.uint8)
    image = COLOURS[[0, 3, 1]][truth] + np.random.default_rng(seed).integers(-9, 9, (*shape, 3))
    scribbles = np.zeros_like(truth)
    scribbles[:, shape[1] // 8], scribbles[:, -shape[1] // 8] = 1, 2
    return Scene(image.astype(np.uint8), scribbles, truth)


def write_geotiff(path, bands, crs="EPSG:32633", transform=(10, 0, 5e5, 0, -10, 5e6), **profile):
    count, height, width = bands.shape
    placed = {"crs": crs, "transform": rasterio.Affine(*transform), "dtype": bands.dtype}
    with rasterio.open(path, "w", "GTiff", width, height, count, **placed, **profile) as dataset:
        dataset.write(bands)
    return path


def colonies(growth, offset=100, frames=8):
    """Discs that grow while their signal bleaches by a tenth in each frame."""
    rng, (y, x) = np.random.default_rng(0), np.indices((200, 300))
    distance = np.hypot(y % 100 - 50, x % 100 - 50)
    truth = 1 + (distance < (14 + growth * np.arange(frames))[:, None, None]).astype("u1")
    light = np.where(truth == 2, 150, 60) * 0.9 ** np.arange(frames)[:, None, None]
    return (offset + rng.poisson(light) + rng.normal(0, 8, truth.shape)).clip(0).astype("u2"), truth


def colony_strokes(time):
    lines = (
        ([[42, 50], [58, 50]], "Colony"),
        ([[142, 150], [158, 150]], "Colony"),
        ([[5, 100], [200, 100]], "Medium"),
    )
    return [feature("LineString", line, name, {"t": time}) for line, name in lines]
