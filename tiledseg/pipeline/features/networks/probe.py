"""Finding the way to run a network by trying each, and checking what its tokens describe.

No configuration says in which order a network gives its tokens, or which sizes it takes. But
whatever the architecture, a change to a cell of a picture must show in that cell's token. So the
network sees a random pattern of dark and bright cells, and its opposite. Changing only a few cells
would change the picture as a whole, and with it all of a trained transformer's tokens.
"""

import functools
import itertools

import numpy as np
import torch

from tiledseg.pipeline.features.networks import CELL
from tiledseg.pipeline.features.networks.backbone import (
    Backbone,
    Layout,
    in_maps,
    in_sequence,
    inference,
)
from tiledseg.pipeline.features.networks.encoder import load_encoder
from tiledseg.pipeline.features.networks.preparation import Preparation

_CELLS = (11, 13)  # Odd and unequal, which is hardest for a network that halves or transposes.
_LEAST_SHARE = 0.85  # Chance gives 0.5. A transformer turns a few patches into global summaries.
# Of the pattern in its place, over the pattern at its best shift. A strided convolution lies half a
# cell off, and gives about 1. A transformer whose tokens are a whole cell off gives under 0.4.
_LEAST_STRENGTH = 0.7

_MAPS: list[Layout] = [in_maps, functools.partial(in_maps, channels_last=True)]
_SEQUENCES: list[Layout] = [
    in_sequence,
    *(functools.partial(in_sequence, leading=n) for n in (1, 0)),
]


class UnfitError(Exception):
    """A network cannot be used, for the reason given."""


class _MisfitWeightsError(UnfitError):
    """No other way to run the network would help."""


def checked_backbone(folder: str, preparation: Preparation) -> Backbone:
    """Return the first way that passes: on any size, on two cells or more, or on its own size."""
    failures: list[Exception] = []
    for least_cells, any_size in ((1, True), (2, True), (1, False)):
        try:
            # Loaded anew, since some change their own settings on a picture that they cannot take.
            encoder = load_encoder(folder, any_size)
        except TypeError as error:  # Not all of timm's architectures have the option.
            failures.append(error)
            continue
        if encoder.channels not in (1, 3):
            raise UnfitError(f"it takes {encoder.channels} channels, and not one or three")
        only_size = None if any_size else encoder.trained_size
        for layout in [*_SEQUENCES, *_MAPS] if encoder.patch else _MAPS:
            backbone = Backbone(encoder, layout, preparation.is_bgr, least_cells, only_size)
            try:
                _check(backbone, preparation)
            except (_MisfitWeightsError, MemoryError):
                raise
            except Exception as error:  # Each architecture refuses a size in its own way.
                failures.append(error)
            else:
                return backbone
    verdicts = (error for error in failures if isinstance(error, UnfitError))
    raise next(verdicts, UnfitError(f"it fails on a test picture: {failures[0]}")) from failures[0]


def _check(backbone: Backbone, preparation: Preparation) -> None:
    def tokens_of(picture: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy((picture[None] - preparation.mean) / preparation.deviation)
        with inference(backbone.device, may_halve=False):  # So that all machines decide alike.
            return backbone.tokens(batch)[0].float().numpy()

    is_bright = np.random.default_rng(0).random(_CELLS) < 0.5
    picture = _picture_of(is_bright)
    before = tokens_of(picture)
    if not np.isfinite(before).all():
        if misfits := backbone.encoder.misfits:
            raise _MisfitWeightsError(
                f"its weights are not those of the architecture in its config.json: {misfits[0]}"
                + (f", and {len(misfits) - 1} more differ" if len(misfits) > 1 else "")
            )
        raise UnfitError("its tokens are not numbers")
    if not _follows(is_bright, before - tokens_of(_picture_of(~is_bright))):
        raise UnfitError("a change to a part of a picture does not show in that part's token")
    tokens_of(picture[:, :CELL, :CELL])  # The smallest window that an image can have.
    if not np.allclose(tokens_of(picture), before, rtol=1e-3, atol=1e-3 * np.abs(before).max()):
        raise UnfitError("it gives other tokens each time for the same picture")


def _picture_of(is_bright: np.ndarray) -> np.ndarray:
    """Return cells of smooth dark blue, and of rough bright orange."""
    dark = np.reshape([0.1, 0.2, 0.4], (3, 1, 1))
    roughness = np.random.default_rng(0).uniform(-0.2, 0.2, (CELL, CELL))
    bright = np.reshape([0.8, 0.7, 0.4], (3, 1, 1)) + np.tile(roughness, is_bright.shape)
    in_pixels = is_bright.repeat(CELL, axis=0).repeat(CELL, axis=1)
    return np.where(in_pixels, bright, dark).astype(np.float32)


def _follows(is_bright: np.ndarray, change: np.ndarray) -> bool:
    """Return whether the tokens' change, ``(features, rows, columns)``, draws the pattern."""
    signs = np.where(is_bright, 1.0, -1.0)
    spread = change.std(axis=(1, 2), keepdims=True)
    change = (change - change.mean(axis=(1, 2), keepdims=True)) / np.where(spread > 0, spread, 1)
    # What turning bright does to each cell should agree with what it does to all the others.
    brightening = change * signs
    of_others = brightening.sum(axis=(1, 2), keepdims=True) - brightening
    share = np.mean((brightening * of_others).sum(axis=0) > 0)
    # A token also sees the neighbours of its cell, so it could agree while lying one cell off.
    strengths = {
        shift: np.linalg.norm((change * np.roll(signs, shift, axis=(0, 1))).sum(axis=(1, 2)))
        for shift in itertools.product((-1, 0, 1), repeat=2)
    }
    return share >= _LEAST_SHARE and strengths[0, 0] >= _LEAST_STRENGTH * max(strengths.values())
