"""A pretrained network: finding its weights, loading them safely, and running it."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zict

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.hashing import checksum

CELL = 16
"""The side, in pixels, of the square that one token describes."""

_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}

_lock = threading.RLock()
_remembered = zict.LRU[tuple[str, str], np.ndarray](
    2**26, {}, weight=lambda _, tokens: tokens.nbytes
)


@dataclass(frozen=True)
class Network:
    """Weights that can be fetched.

    Attributes
    ----------
    name : str
        A repository of the Hugging Face hub, or a folder.
    revision : str or None
        The repository's commit.
    digest : str
        Of the weights' files. It is the same for a repository and for a copy of it.
    """

    name: str
    revision: str | None
    digest: str

    @classmethod
    def named(cls, name: str) -> "Network":
        """Return a preset, a folder's network, or that of ``REPOSITORY[@REVISION]``."""
        if name in PRESETS:
            return PRESETS[name]
        if os.path.isdir(folder := storage.locate(name)):
            return cls(folder, None, _digest(folder))
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?", name):
            raise InputError(
                f"{name!r} is not a folder, a model of the Hugging Face hub such as "
                f"facebook/dinov2-base, or one of {', '.join(PRESETS)}"
            )
        name, _, revision = name.partition("@")
        folder = _download(name, revision or None)
        return cls(name, os.path.basename(folder), _digest(folder))

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def to_record(self) -> dict[str, Any]:
        """Return the JSON that an index or a model keeps."""
        return dataclasses.asdict(self)

    def fetch(self) -> str:
        """Return the folder of the weights, downloading them if this machine lacks them."""
        _library("torch")
        _library("transformers")
        with _lock:
            folder = _download(self.name, self.revision) if self.revision else self.name
            if not os.path.isdir(folder) or _digest(folder) != self.digest:
                raise InputError(
                    f"the pretrained weights are missing or have changed: {self}; name a copy of "
                    "them with `features='pretrained:FOLDER'`"
                )
        return folder

    @property
    def batch_size(self) -> int:
        """The windows to run at once. On a CPU, batches only spill out of the cache."""
        return 16 if _library("torch").cuda.is_available() else 1

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the tokens ``(features, y, x)`` of 8-bit ``(3, y, x)`` pictures of one shape.

        The latest are remembered, since a pilot and neighbouring tiles ask for the same windows.
        """
        keys = [(self.digest, checksum(picture)) for picture in pictures]
        found = {key: tokens for key in keys if (tokens := _remembered.get(key)) is not None}
        if missing := {k: one for k, one in zip(keys, pictures, strict=True) if k not in found}:
            with _lock:
                loaded = _load(self)
            found |= zip(missing, _run(*loaded, np.array([*missing.values()])), strict=True)
            _remembered.update(found)
        return [found[key] for key in keys]


PRESETS = {
    "dinov2": Network(
        "facebook/dinov2-with-registers-small",
        "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
        "5513a5193c2a748b",
    ),
    "resnet18": Network(
        "microsoft/resnet-18", "65a5785d9156231087c481e0c7dd33a5ff6f7e3e", "b780b3fd926fb333"
    ),
}


def _library(module: str) -> Any:
    return require(module, "pretrained", "`features='pretrained'`")


def _download(name: str, revision: str | None) -> str:
    hub = _library("huggingface_hub")
    fetch = functools.partial(hub.snapshot_download, name, revision=revision, allow_patterns=_FILES)
    with contextlib.suppress(OSError):
        # Only a commit never changes, and so needs no word from the hub.
        if re.fullmatch("[0-9a-f]{40}", revision or ""):
            folder = fetch(local_files_only=True)
            if _weights_in(folder) and os.path.exists(f"{folder}/config.json"):
                return folder
    try:
        return fetch()
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise InputError(
            f"cannot fetch the pretrained weights {name} ({str(error).splitlines()[0]}). Without a "
            "network, download them elsewhere, and give `features='pretrained:FOLDER'`"
        ) from error


def _weights_in(folder: str) -> list[Path]:
    return sorted(Path(folder).glob("model*.safetensors"))


def _digest(folder: str) -> str:
    if not (files := _weights_in(folder)):
        raise InputError(
            f"{folder} has no model.safetensors; weights in other formats can run code, so they "
            "are not loaded"
        )
    return _hash_files(tuple((file, storage.stamp(str(file))) for file in files))


@functools.lru_cache(maxsize=8)
def _hash_files(files: tuple[tuple[Path, str], ...]) -> str:
    hashes = b""
    for path, _ in files:
        with open(path, "rb") as file:
            hashes += hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(hashes).hexdigest()[:16]


@functools.lru_cache(maxsize=2)
def _load(network: Network) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the model, and the mean and deviation that its input is standardised by."""
    torch, transformers, folder = _library("torch"), _library("transformers"), network.fetch()
    transformers.utils.logging.set_verbosity_error()  # It lists the classifier's unused weights.
    transformers.utils.logging.disable_progress_bar()
    try:
        model = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, local_files_only=True
        )
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot load {network}: {str(error).strip().splitlines()[0]}") from error
    model = getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise InputError(f"{network} is not a network for images")
    # A transformer's last quarter serves its pretraining task, and adds nothing for segmentation.
    depth = getattr(model.config, "num_hidden_layers", 0)
    for part in list(model.modules()):
        if isinstance(part, torch.nn.ModuleList) and len(part) == depth >= 8:
            del part[depth * 3 // 4 :]
    settings = Path(folder, "preprocessor_config.json")
    given = _IMAGENET | (json.loads(settings.read_bytes()) if settings.exists() else {})
    mean, deviation = (np.reshape(given[name], (-1, 1, 1)).astype("f4") for name in _IMAGENET)
    return model.float().eval().to("cuda" if torch.cuda.is_available() else "cpu"), mean, deviation


@contextlib.contextmanager
def inference(device: Any) -> Iterator[None]:
    """Run on one thread, since Dask supplies the others, and in half precision where it is fast."""
    torch = _library("torch")
    is_fast = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("avx512_bf16", False)
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, is_fast):
            yield
    finally:
        torch.set_num_threads(threads)


def _run(model: Any, mean: np.ndarray, deviation: np.ndarray, pictures: np.ndarray) -> np.ndarray:
    torch = _library("torch")
    layers, cells = torch.nn.functional, [side // CELL for side in pictures.shape[2:]]
    with inference(model.device):
        batch = torch.from_numpy((pictures / np.float32(255) - mean) / deviation).to(model.device)
        if isinstance(patch := getattr(model.config, "patch_size", None), int) and patch >= 8:
            # A vision transformer: one patch for each cell, after any class and register tokens.
            sides = [patch * count for count in cells]
            batch = layers.interpolate(batch, sides, mode="bilinear", antialias=True)
            output = model(batch, interpolate_pos_encoding=True).last_hidden_state
            tokens = output[:, -cells[0] * cells[1] :].transpose(1, 2).unflatten(2, cells)
        else:
            stages = model(batch, output_hidden_states=True).hidden_states
            fine = [one for one in stages[1:] if one.ndim == 4 and one.shape[3] >= cells[1]]
            if not fine:
                raise InputError(
                    f"{type(model).__name__} is neither a vision transformer nor convolutional"
                )
            tokens = torch.cat([layers.adaptive_avg_pool2d(one, cells) for one in fine], dim=1)
        return tokens.float().clamp(-6e4, 6e4).half().contiguous().cpu().numpy()
