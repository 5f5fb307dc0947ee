"""Pretrained features beside a Convpaint-style peer: accuracy, CPU time and corrections."""

import functools
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers
import zarr
from threadpoolctl import threadpool_limits

import tiledseg
from benchmarks import peers
from benchmarks.accuracy import ours, score, workers
from benchmarks.cases import Case, by_set, load_cases
from benchmarks.measure import first_run
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table
from tiledseg.pipeline.features.network import PRESETS
from tiledseg.pipeline.features.networks.backbone import inference

_PATCH = 14
_WINDOW = 37 * _PATCH  # The size that DINOv2 was trained at.
_BAND = 64
_SIDE = 4096


@functools.cache
def _dinov2() -> torch.nn.Module:
    return transformers.AutoModel.from_pretrained(PRESETS["dinov2"].fetch()).eval()


def _tokens(image: np.ndarray) -> np.ndarray:
    """Return DINOv2's last layer at native scale, as ``(y, x, features)``."""
    planes = np.atleast_3d(image)
    picture = planes[..., np.arange(3) % planes.shape[2]] / np.float32(image.max())
    picture = (picture - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    picture = np.pad(picture, [(0, -n % _PATCH) for n in image.shape[:2]] + [(0, 0)], "symmetric")

    def of_window(window: np.ndarray) -> np.ndarray:
        rows, columns = window.shape[0] // _PATCH, window.shape[1] // _PATCH
        with inference(torch.device("cpu")):
            output = _dinov2()(torch.from_numpy(window).permute(2, 0, 1)[None]).last_hidden_state
        return output[0, -rows * columns :].float().numpy().reshape(rows, columns, -1)

    def cut(array: np.ndarray, axis: int) -> list[np.ndarray]:
        cells = np.array_split(range(array.shape[axis] // _PATCH), -(-array.shape[axis] // _WINDOW))
        return np.split(array, [_PATCH * part[0] for part in cells[1:]], axis)

    return np.vstack([np.hstack([*map(of_window, cut(row, 1))]) for row in cut(picture, 0)])


def convpaint_style(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Enlarge the same network's features to every pixel, and classify each with a forest."""
    tokens = _tokens(image)
    forest = peers.FORESTS["ilastik-style-tuned"]

    def features(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        places = [np.float32((at + 0.5) / _PATCH - 0.5) for at in (x, y)]
        parts = np.split(tokens, 3, axis=2)  # OpenCV takes up to 128 channels.
        return np.dstack(
            [cv2.remap(p, *places, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for p in parts]
        )

    y, x = np.nonzero(mask)
    fitted = forest.fit([(features(y[:, None], x[:, None]), mask[y, x, None])])
    bands = np.array_split(np.indices(mask.shape), -(-len(mask) // _BAND), axis=1)
    return np.vstack([forest.predict(fitted, features(*band)) for band in bands])


def _accuracy(cases: list[Case]) -> None:
    methods = {
        "tiledseg, `pretrained`": functools.partial(ours, features="pretrained"),
        "tiledseg, `pretrained:resnet18`": functools.partial(ours, features="pretrained:resnet18"),
        "Convpaint-style": convpaint_style,
    }
    with workers() as pool:
        rows = {
            name: by_set(cases, [s[0] for s in pool.map(functools.partial(score, method), cases)])
            for name, method in methods.items()
        }
    print_table("Mean IoU", rows)


def _correction_seconds(index_path: Path, mask: np.ndarray) -> float:
    index = tiledseg.open_index(index_path)
    mask = mask.copy()
    times = []
    for top in range(0, _SIDE - 1024, 512):
        mask[top + 500 : top + 503, 2100:2400] = 2
        start = time.perf_counter()
        index.segment(mask).labels[top : top + 1024, 2048:3072].compute()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def _speed(folder: Path) -> None:
    image, strokes = mosaic(_SIDE, folder)
    rows = {}
    mask = zarr.open(strokes)[:]
    for name in ("", "pretrained", "pretrained:resnet18"):
        options = ["--features", name] if name else []
        usage = first_run(image, strokes, folder / "run", *options)
        size = sum(file.stat().st_size for file in (folder / "run/index").rglob("*.*"))
        rows[name or "default"] = {
            "CPU ns per pixel": 1e9 * usage.cpu / mask.size,
            "peak MB": usage.megabytes,
            "index, bytes per pixel": size / mask.size,
            "a correction, seconds": _correction_seconds(folder / "run/index", mask),
        }
    shutil.rmtree(folder / "run")
    # A few strokes make the peer's training negligible, and its trees no deeper than usual.
    picture, mask = zarr.open(image)[:1036, :2072], mask[:1036, :2072]
    is_kept = np.random.default_rng(0).random(mask.shape) < 2000 / np.count_nonzero(mask)
    mask = np.where(is_kept, mask, 0)
    _dinov2()
    with threadpool_limits(1):
        start = time.process_time()
        convpaint_style(picture, mask)
    rows["Convpaint-style"] = {"CPU ns per pixel": 1e9 * (time.process_time() - start) / mask.size}
    print_table(f"{_SIDE:,}²", rows, 2)


def run(folder: Path) -> None:
    """Print both tables."""
    _speed(folder)
    _accuracy(load_cases("classes"))
