"""A network's part for images, loaded by `transformers`, behind one interface."""

import contextlib
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from tiledseg.io.extras import require
from tiledseg.json_types import Record

ByArchitecture: TypeAlias = Any
"""A model or a configuration, whose members differ with the architecture."""

_LEAST_PATCH = 8  # A smaller one is the first stage of a hierarchy, as in Swin and ConvNeXt.
_LEAST_DEPTH_TO_CUT = 8
_IMAGE_PARTS = ("vision_model", "vision_encoder")
# Files of older versions, or from pretraining, have these beside the weights that count.
_SPARE = ("mask_token", "_ids", "_index", "attn_mask", "num_batches_tracked")


@dataclass(frozen=True)
class Encoder:
    """A loaded network.

    Attributes
    ----------
    module : torch.nn.Module
    outputs : callable
        From a batch to a vision transformer's last state, or else to the states of the stages.
    patch : int or None
        The side of a vision transformer's patches, in pixels.
    trained_size : (int, int) or None
        The pixels of the pictures that it was trained on.
    channels : int
    misfits : list of str
        How the file's weights differ from the architecture's. Those parts give NaN.
    """

    module: nn.Module
    outputs: Callable[[Tensor], list[Tensor]]
    patch: int | None
    trained_size: tuple[int, int] | None
    channels: int
    misfits: list[str]


def load_encoder(folder: str, any_size: bool) -> Encoder:
    """Load safetensors, and run no code that comes with them. `any_size` asks timm to take any."""
    transformers = require("transformers", "pretrained", "`features='pretrained'`")
    transformers.utils.logging.set_verbosity_error()  # It lists the classifier's unused weights.
    transformers.utils.logging.disable_progress_bar()
    safely = {"trust_remote_code": False, "local_files_only": True}
    config = transformers.AutoConfig.from_pretrained(folder, **safely)
    is_timm = config.model_type == "timm_wrapper"
    if is_timm:
        config.model_args = dict(config.model_args or {})
        config.model_args.pop("num_classes", None)  # `transformers` gives it too.
        if any_size and config.pretrained_cfg.get("fixed_input_size"):
            config.model_args["dynamic_img_size"] = True
    if hasattr(config, "mask_ratio"):  # A masked autoencoder would drop most patches.
        config.mask_ratio = 0.0
    whole, report = transformers.AutoModel.from_pretrained(
        folder,
        config=config,
        use_safetensors=True,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        **safely,
    )
    whole.float().eval()
    if is_timm:
        return _of_timm(whole.timm_model, config, _spoil_misfits(whole, whole.timm_model, report))
    model = next((getattr(whole, name) for name in _IMAGE_PARTS if hasattr(whole, name)), whole)
    if "pixel_values" not in inspect.signature(model.forward).parameters:
        raise ValueError("it is not a network for images")
    return _of_transformers(model, _spoil_misfits(whole, model, report))


def _of_transformers(model: ByArchitecture, misfits: list[str]) -> Encoder:
    config = model.config
    patch = _patch_side(getattr(config, "patch_size", None))
    depth = getattr(config, "num_hidden_layers", 0)
    for module in list(model.modules()):
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            del module[_useful_depth(depth) :]
    shuffles = "noise" in inspect.signature(model.forward).parameters

    def outputs(batch: Tensor) -> list[Tensor]:
        if patch is None:
            states = model(batch, output_hidden_states=True)
            return list(states.get("reshaped_hidden_states") or states.hidden_states)[1:]
        order = {}
        if shuffles:  # A masked autoencoder sorts its patches by noise.
            count = batch.shape[2] * batch.shape[3] // patch**2
            order["noise"] = torch.arange(count, device=batch.device).expand(len(batch), -1)
        return [model(batch, interpolate_pos_encoding=True, **order).last_hidden_state]

    size = _pair(getattr(config, "image_size", None))
    channels = getattr(config, "num_channels", 3)
    return Encoder(model, outputs, patch, size, channels, misfits)


def _of_timm(model: ByArchitecture, config: ByArchitecture, misfits: list[str]) -> Encoder:
    embedding = getattr(model, "patch_embed", None)
    patch = _patch_side(getattr(embedding, "patch_size", None))

    def outputs(batch: Tensor) -> list[Tensor]:
        if patch is None:
            return model.forward_intermediates(batch, intermediates_only=True)[1:]
        block = _useful_depth(len(model.blocks)) - 1
        return model.forward_intermediates(
            batch, indices=[block], norm=True, stop_early=True, intermediates_only=True
        )

    channels, *size = config.pretrained_cfg.get("input_size", (3, 224, 224))
    channels = config.model_args.get("in_chans", channels)
    size = getattr(embedding, "img_size", None) or size
    return Encoder(model, outputs, patch, _pair(size), channels, misfits)


def _useful_depth(depth: int) -> int:
    """A transformer's last quarter serves its pretraining, and adds nothing for segmentation."""
    return depth * 3 // 4 if depth >= _LEAST_DEPTH_TO_CUT else depth


def _pair(size: int | Iterable[int] | None) -> tuple[int, int] | None:
    sides = np.asarray(size or ())
    if sides.shape not in ((), (2,)):
        return None
    height, width = np.broadcast_to(sides, 2).tolist()
    return height, width


def _patch_side(size: int | Iterable[int] | None) -> int | None:
    pair = _pair(size)
    if pair is None:
        return None
    height, width = pair
    return height if height == width and height >= _LEAST_PATCH else None


def _spoil_misfits(whole: ByArchitecture, used: nn.Module, report: Record) -> list[str]:
    """Fill with NaN each part that the file does not describe, and say what was wrong with it.

    `transformers` leaves such weights random. Many are harmless, such as a pooler's, and no list
    of names knows which: but NaN reaches the tokens from exactly those that matter.
    """
    misfits: list[str] = []
    spoilt: list[Tensor] = []
    for name in sorted(report["unexpected_keys"]):
        module = _part_around(whole, name)
        if module not in (whole, used) and not name.endswith(_SPARE):
            misfits.append(f"{name} has no place in it")
            spoilt += module.state_dict().values()
    problems = dict.fromkeys(report["missing_keys"], "is missing")
    problems |= {name: "has another shape" for name, *_ in report["mismatched_keys"]}
    for name, tensor in whole.state_dict().items():  # In this order, harmless ones come last.
        if name in problems:
            misfits.append(f"{name} {problems[name]}")
            spoilt.append(tensor)
    for tensor in spoilt:
        if tensor.is_floating_point():
            tensor.fill_(torch.nan)
    return misfits


def _part_around(whole: ByArchitecture, name: str) -> nn.Module:
    """Return the smallest part with weights in which a weight of that name would lie."""
    path = name.split(".")
    prefix = whole.base_model_prefix
    if hasattr(whole, prefix) != (path[0] == prefix):  # A file may be of a model with a head.
        path = path[1:] if path[0] == prefix else [prefix, *path]
    for length in range(len(path) - 1, 0, -1):
        with contextlib.suppress(AttributeError):
            module = whole.get_submodule(".".join(path[:length]))
            if module.state_dict():
                return module
    return whole
