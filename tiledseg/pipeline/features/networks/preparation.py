"""How a network's pictures were prepared when it was trained, as its files state it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.json_types import Record

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_USUAL = IMAGENET | {"do_normalize": True}

_NOT_LINEAR = ("do_color_quantize", "do_grayscale")


@dataclass(frozen=True, eq=False)
class Preparation:
    """The network's input is ``(picture - mean) / deviation``, for a picture from 0 to 1.

    Attributes
    ----------
    mean, deviation : ndarray of shape (3, 1, 1)
        Any rescaling is folded into them. They are in the order red, green, blue.
    is_bgr : bool
        Whether the network then takes the channels in reverse.
    """

    mean: np.ndarray
    deviation: np.ndarray
    is_bgr: bool = False

    @classmethod
    def of(cls, settings: Record) -> "Preparation":
        """Follow the settings of one of `transformers`' image processors."""
        if refused := [name for name in _NOT_LINEAR if settings.get(name)]:
            raise ValueError(f"tiledseg does not apply {refused[0]}")
        mean: np.ndarray = np.zeros((3, 1, 1))
        deviation: np.ndarray = np.ones((3, 1, 1))
        if settings.get("do_normalize", True):
            mean = _per_channel(settings["image_mean"])
            deviation = _per_channel(settings["image_std"])
        if settings.get("include_top"):  # EfficientNet divides by the deviation once more.
            deviation = deviation * _per_channel(settings["image_std"])
        white = 255.0
        if settings.get("do_rescale", True):
            white *= settings.get("rescale_factor", 1 / 255)
            if settings.get("rescale_offset"):
                mean = mean + 1
        is_bgr = bool(settings.get("do_flip_channel_order", settings.get("do_flip_channels")))
        return cls((mean / white).astype("f4"), (deviation / white).astype("f4"), is_bgr)


def _per_channel(values: float | list[float]) -> np.ndarray:
    if np.size(values) not in (1, 3):
        raise ValueError(f"it takes {np.size(values)} channels, and not one or three")
    return np.broadcast_to(np.reshape(values, (-1, 1, 1)), (3, 1, 1))


def stated_settings(folder: str) -> Record | None:
    """Return what a network's files say of its input, in `transformers`' terms, if anything."""
    if timm := _read(folder, "config.json").get("pretrained_cfg"):
        names = {"mean": "image_mean", "std": "image_std"}
        return _USUAL | {names[name]: timm[name] for name in names if name in timm}
    combined = _read(folder, "processor_config.json").get("image_processor")
    return combined or _read(folder, "preprocessor_config.json") or None


def preparation_in(folder: str) -> Preparation:
    """Return a network's preparation. If it states none, that is the usual one of ImageNet."""
    settings = stated_settings(folder) or _USUAL
    if settings.get("do_normalize", True) and not _USUAL.keys() <= settings.keys():
        # What the file leaves out is the default of the architecture's own processor.
        transformers = require("transformers", "pretrained", "`features='pretrained'`")
        processor = transformers.AutoImageProcessor.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
        defaults = {name: value for name, value in processor.to_dict().items() if value is not None}
        settings = {"do_normalize": False} | defaults | settings
    return Preparation.of(settings)


def has_only_mean_and_deviation(folder: str) -> bool:
    """Return whether preprocessor_config.json's two lists, or else ImageNet's, say all."""
    listed = IMAGENET | _read(folder, "preprocessor_config.json")
    plain = Preparation.of({name: listed[name] or IMAGENET[name] for name in IMAGENET})
    whole = preparation_in(folder)
    is_same = np.allclose([whole.mean, whole.deviation], [plain.mean, plain.deviation])
    return is_same and not whole.is_bgr


def _read(folder: str, name: str) -> Record:
    try:
        return json.loads(Path(folder, name).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(f"{folder}/{name} is not valid JSON: {error}") from error
