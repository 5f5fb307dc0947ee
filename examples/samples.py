"""Simulate the nuclei and the landscape of the manual's walk-throughs, with their strokes.

It needs the extras ``examples`` and ``geo``.
"""

import json
from pathlib import Path

import numpy as np
import rasterio
import shapely
import skimage.draw
import tifffile
from common import command_line
from scipy import ndimage
from scipy.spatial import KDTree

SHAPE = (640, 800)
NUCLEI = 420
PIXEL_METRES = 10
WEST, NORTH = 500_000, 5_300_000
CRS = "EPSG:32633"
BANDS = ("B02", "B03", "B04", "B08", "B11")
# Reflectances in those bands, in ten-thousandths, and a colour for the map.
COVERS = {
    "Crop": ([520, 820, 620, 3300, 2000], [240, 200, 60]),
    "Forest": ([330, 560, 360, 2900, 1450], [0, 130, 80]),
    "Town": ([1000, 1120, 1200, 2100, 2200], [213, 94, 0]),
    "Water": ([450, 500, 330, 300, 150], [0, 114, 178]),
}


def write_nuclei(folder: Path, rng: np.random.Generator) -> None:
    """Write nuclei in two channels. Some touch, and some are positive for a marker."""
    centres = [np.divide(SHAPE, 2)]
    while len(centres) < NUCLEI:
        centre = rng.uniform(14, np.subtract(SHAPE, 14))
        if np.linalg.norm(centres - centre, axis=1).min() > 20:
            centres.append(centre)
    is_positive = rng.random(NUCLEI) < 0.3
    signal = np.zeros((2, *SHAPE))
    for centre, positive in zip(centres, is_positive, strict=True):
        radii = rng.uniform(9, 12), rng.uniform(7, 9)
        inside = skimage.draw.ellipse(*centre, *radii, SHAPE, rotation=rng.uniform(0, np.pi))
        signal[0][inside] = rng.uniform(500, 1000)
        signal[1][inside] = rng.uniform(600, 1200) if positive else rng.uniform(0, 100)
    chromatin = 1 + 0.15 * _noise(rng, 1.2)
    haze = 120 + 20 * _noise(rng, 80)
    pixels = rng.poisson(haze + ndimage.gaussian_filter(signal * chromatin, (0, 1, 1)))
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "Ki67"]}}
    metadata |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(folder / "nuclei.ome.tif", pixels.astype(np.uint16), metadata=metadata)

    across = [shapely.LineString([(x - 5, y), (x + 5, y)]) for y, x in centres[:10]]
    empty = rng.choice(np.argwhere(ndimage.distance_transform_edt(signal[0] == 0) > 14), 6)
    between = [shapely.LineString([(x - 10, y), (x + 10, y)]) for y, x in empty]
    strokes = [_feature(line, {"classification": {"name": "Nucleus"}}) for line in across]
    strokes += [_feature(line, {"classification": {"name": "Background*"}}) for line in between]
    _write_features(folder / "nuclei.strokes.geojson", strokes)
    print(f"There are {NUCLEI} nuclei, and {is_positive.mean():.1%} of them are positive.")


def write_landscape(folder: Path, rng: np.random.Generator) -> None:
    """Write a file for each band as Sentinel-2 has them, training polygons, and the truth."""
    seeds = rng.uniform(0, SHAPE, (900, 2))
    _, parcels = KDTree(seeds).query(np.moveaxis(np.indices(SHAPE), 0, -1), p=np.inf)
    at_seeds = tuple(seeds.astype(int).T)
    is_forest = _noise(rng, 50)[at_seeds] > 0.4
    is_town = _noise(rng, 30)[at_seeds] > 1.3
    truth = np.select([is_town, is_forest], [3, 2], 1)[parcels].astype(np.uint8)
    river = SHAPE[0] * (0.6 + 0.15 * np.sin(np.arange(SHAPE[1]) / 110))
    truth[np.abs(np.arange(SHAPE[0])[:, None] - river) < 13 + 3 * _noise(rng, 20)] = 4

    spectra = np.array([spectrum for spectrum, _ in COVERS.values()])
    of_parcel = rng.lognormal(0, 0.13, (len(seeds), len(BANDS)))[parcels]
    roughness = np.array([0.03, 0.1, 0.2, 0.03])[truth - 1] * _noise(rng, 0.8)
    variation = np.where((truth == 4)[..., None], 1, of_parcel) + roughness[..., None]
    bands = ndimage.gaussian_filter(spectra[truth - 1] * variation, (0.6, 0.6, 0))
    (folder / "scene").mkdir(exist_ok=True)
    for name, band in zip(BANDS, np.moveaxis(bands, -1, 0), strict=True):
        step = 2 if name == "B11" else 1
        _write_band(folder / f"scene/{name}.tif", band[::step, ::step].astype(np.uint16), step)
    _write_band(folder / "scene-truth.tif", truth, 1)

    polygons = []
    for value, (name, (_, colour)) in enumerate(COVERS.items(), 1):
        inner = np.argwhere(ndimage.minimum_filter(truth == value, 15, mode="constant"))
        for y, x in rng.choice(inner, 5):
            centre = shapely.Point(WEST + x * PIXEL_METRES, NORTH - y * PIXEL_METRES)
            square = centre.buffer(5 * PIXEL_METRES, cap_style="square")
            polygons.append(_feature(square, {"classification": {"name": name, "color": colour}}))
        print(f"{name} covers {np.sum(truth == value) * PIXEL_METRES**2 / 1e4:,.0f} ha.")
    system = {"type": "name", "properties": {"name": CRS}}
    _write_features(folder / "scene.strokes.geojson", polygons, crs=system)


def _noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    """Return smooth noise with a standard deviation of 1."""
    smooth = ndimage.gaussian_filter(rng.normal(size=SHAPE), sigma)
    return (smooth - smooth.mean()) / smooth.std()


def _feature(shape: shapely.Geometry, properties: dict[str, object]) -> dict[str, object]:
    return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}


def _write_features(path: Path, features: list[dict[str, object]], **members: object) -> None:
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}))


def _write_band(path: Path, values: np.ndarray, step: int) -> None:
    height, width = values.shape
    to_map = rasterio.Affine(step * PIXEL_METRES, 0, WEST, 0, -step * PIXEL_METRES, NORTH)
    with rasterio.open(path, "w", "GTiff", width, height, 1, CRS, to_map, values.dtype) as file:
        file.write(values, 1)


if __name__ == "__main__":
    out = command_line(__doc__).parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    write_nuclei(out, np.random.default_rng(0))
    write_landscape(out, np.random.default_rng(0))
    print(f"Wrote the samples to {out}")
