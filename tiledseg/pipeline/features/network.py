"""A pretrained network: finding its weights, loading them safely, and running it."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import zict

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.io.hashing import checksum, digest
from tiledseg.json_types import Record
from tiledseg.pipeline.features.networks.preparation import (
    has_only_mean_and_deviation,
    preparation_in,
    stated_settings,
)

if TYPE_CHECKING:
    from tiledseg.pipeline.features.networks.backbone import Backbone

_FILES = ["config.json", "*processor_config.json", "model*.safetensors*"]

_lock = threading.RLock()
_remembered = zict.LRU[tuple["Network", str], np.ndarray](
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
        Of the weights' files, and any unusual preparation of pictures. It is the same for a
        repository and for a copy of it.
    """

    name: str
    revision: str | None
    digest: str

    @classmethod
    def named(cls, name: str) -> "Network":
        """Return a preset, a folder's network, or that of ``REPOSITORY[@REVISION]``."""
        if name in PRESETS:
            return PRESETS[name]
        folder = storage.locate(name)
        if os.path.isdir(folder):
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

    @property
    def option_text(self) -> str:
        """It as `features=` names it, without the place of a folder."""
        return f"pretrained:{self if self.revision else os.path.basename(self.name)}"

    def to_record(self) -> Record:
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
        keys = [(self, checksum(picture)) for picture in pictures]
        tokens = {}
        missing = {}
        for key, picture in zip(keys, pictures, strict=True):
            if (remembered := _remembered.get(key)) is not None:
                tokens[key] = remembered
            else:
                missing[key] = picture
        if missing:
            with _lock:
                backbone, mean, deviation = _load(self)
            batch = np.array(list(missing.values()))
            tokens |= zip(missing, _run(backbone, mean, deviation, batch), strict=True)
            _remembered.update(tokens)
        return [tokens[key] for key in keys]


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


def _library(module: str) -> ModuleType:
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
    files = _weights_in(folder)
    if not files:
        raise InputError(
            f"{folder} has no model.safetensors; weights in other formats can run code, so they "
            "are not loaded"
        )
    weights = _hash_files(tuple((file, storage.stamp(str(file))) for file in files))
    with _refusing(folder):
        is_usual = has_only_mean_and_deviation(folder)
    # A stored model's features hold only for pictures that are prepared as its own were.
    return weights if is_usual else digest(weights, stated_settings(folder))


@functools.lru_cache(maxsize=8)
def _hash_files(files: tuple[tuple[Path, str], ...]) -> str:
    hashes = b""
    for path, _ in files:
        with open(path, "rb") as file:
            hashes += hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(hashes).hexdigest()[:16]


@functools.lru_cache(maxsize=2)
def _load(network: Network) -> tuple["Backbone", np.ndarray, np.ndarray]:
    """Return the checked model, and the mean and deviation that its input is standardised by."""
    folder = network.fetch()
    from tiledseg.pipeline.features.networks.probe import checked_backbone

    with _refusing(network):
        preparation = preparation_in(folder)
        backbone = checked_backbone(folder, preparation)
    if stated_settings(folder) is None:
        warnings.warn(
            f"{network} has no preprocessor_config.json, so pictures are scaled as for ImageNet",
            stacklevel=1,
        )
    backbone.encoder.module.to("cuda" if _library("torch").cuda.is_available() else "cpu")
    return backbone, preparation.mean, preparation.deviation


@contextlib.contextmanager
def _refusing(network: object) -> Iterator[None]:
    """Put any failure to load in words; each architecture has errors of its own."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"cannot load {network} as a source of features: {reason}") from error


def _run(
    backbone: "Backbone", mean: np.ndarray, deviation: np.ndarray, pictures: np.ndarray
) -> np.ndarray:
    from tiledseg.pipeline.features.networks.backbone import inference

    batch = _library("torch").from_numpy((pictures / np.float32(255) - mean) / deviation)
    with inference(backbone.device):
        try:
            tokens = backbone.tokens(batch.to(backbone.device))
        except (RuntimeError, ValueError, IndexError) as error:
            height, width = pictures.shape[2:]
            raise InputError(
                f"the pretrained network fails on a window of {width} × {height} pixels: {error}"
            ) from error
        return tokens.contiguous().cpu().numpy()
