"""Orfeo ToolBox's applications: local statistics, a random forest and a majority filter."""

import json
import subprocess

import exchange
import numpy as np
import rasterio
import rasterio.features

# Orfeo matches strokes to pixels on a map, so both are put at the same arbitrary place.
_CRS = "EPSG:32631"
_TRANSFORM = rasterio.Affine(1, 0, 500_000, 0, -1, 5_000_000)


def _orfeo(application: str, arguments: str) -> None:
    subprocess.run([f"otbcli_{application}", *arguments.split()], check=True)


def features_of(image: np.ndarray) -> str:
    """Return a file of the bands, each with its local mean, variance, skewness and kurtosis."""
    height, width, count = image.shape
    with rasterio.open(
        "image.tif", "w", "GTiff", width, height, count, _CRS, _TRANSFORM, image.dtype
    ) as file:
        file.write(np.moveaxis(image, -1, 0))
    layers = ["image.tif"]
    for band in range(1, count + 1):
        layer = f"statistics{band}.tif"
        _orfeo("LocalStatisticExtraction", f"-in image.tif -channel {band} -out {layer}")
        layers.append(layer)
    _orfeo("ConcatenateImages", f"-il {' '.join(layers)} -out features.tif")
    return "features.tif"


def _write_strokes(mask: np.ndarray, path: str) -> None:
    polygons = [
        {"type": "Feature", "geometry": outline, "properties": {"class": int(value)}}
        for outline, value in rasterio.features.shapes(mask, mask > 0, transform=_TRANSFORM)
    ]
    crs = {"type": "name", "properties": {"name": _CRS}}
    with open(path, "w") as file:
        json.dump({"type": "FeatureCollection", "crs": crs, "features": polygons}, file)


def fit(features: str, mask: np.ndarray) -> str:
    """Return the file of a forest with Orfeo's defaults."""
    _write_strokes(mask, "strokes.geojson")
    # By default Orfeo would keep half of the pixels for validation, and cut every class down to
    # the smallest. The other peers learn from all of the strokes.
    all_pixels = "-sample.vtr 0 -sample.bm 0 -sample.mt -1 -sample.mv 0"
    _orfeo(
        "TrainImagesClassifier",
        f"-io.il {features} -io.vd strokes.geojson -sample.vfn class {all_pixels}"
        " -classifier rf -rand 0 -io.out forest.txt",
    )
    return "forest.txt"


def predict(forest: str, features: str) -> np.ndarray:
    """Label every pixel, and then give it the commonest label among its neighbours."""
    _orfeo("ImageClassifier", f"-in {features} -model {forest} -out classified.tif")
    _orfeo("ClassificationMapRegularization", "-io.in classified.tif -io.out labels.tif")
    with rasterio.open("labels.tif") as file:
        return file.read(1)


if __name__ == "__main__":
    exchange.run(features_of, fit, predict)
