"""From pictures of any size to a token for each cell."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tiledseg.algorithms.kernels.torch_threads import on_one_thread
from tiledseg.pipeline.features.networks import CELL
from tiledseg.pipeline.features.networks.encoder import Encoder

Cells = tuple[int, int]
Layout = Callable[[list[Tensor], Cells], Tensor]
"""Arranges an encoder's outputs as ``(pictures, features, rows, columns)``."""

_PIECE_OVERLAP = 2  # Cells.
_LARGEST_HALF = 6e4


def in_sequence(outputs: list[Tensor], cells: Cells, leading: int | None = None) -> Tensor:
    """Take patches in reading order, after `leading` other tokens, or else after all others."""
    count = math.prod(cells)
    (sequence,) = outputs
    if sequence.ndim != 3 or sequence.shape[1] < count:
        raise ValueError("its output does not have a token for each patch")
    patches = sequence[:, -count:] if leading is None else sequence[:, leading : leading + count]
    return patches.transpose(1, 2).unflatten(2, cells)


def in_maps(outputs: list[Tensor], cells: Cells, channels_last: bool = False) -> Tensor:
    """Pool each map that is at least as fine as the cells."""
    maps = [
        output.movedim(3, 1) if channels_last else output for output in outputs if output.ndim == 4
    ]
    fine = [output for output in maps if output.shape[3] >= cells[1]]
    if not fine:
        raise ValueError(f"none of its outputs has a feature for every {CELL} pixels")
    return torch.cat([functional.adaptive_avg_pool2d(output, cells) for output in fine], dim=1)


@dataclass(frozen=True)
class Backbone:
    """An encoder, and the way to run it.

    Attributes
    ----------
    encoder : Encoder
    layout : Layout
    is_bgr : bool
    least_cells : int
        A picture with a shorter side is padded.
    only_size : (int, int) or None
        If it takes only pictures of this many pixels, it is run on overlapping pieces.
    """

    encoder: Encoder
    layout: Layout
    is_bgr: bool
    least_cells: int = 1
    only_size: tuple[int, int] | None = None

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next(self.encoder.module.parameters()).device

    def tokens(self, batch: Tensor) -> Tensor:
        """Return float16 ``(n, features, rows, columns)`` for standardised RGB ``(n, 3, y, x)``."""
        if self.encoder.channels == 1:
            batch = batch.mean(dim=1, keepdim=True)
        elif self.is_bgr:
            batch = batch.flip(1)
        rows, columns = (side // CELL for side in batch.shape[2:])
        piece = max(rows, self.least_cells), max(columns, self.least_cells)
        if self.only_size:
            step = self.encoder.patch or CELL
            piece = self.only_size[0] // step, self.only_size[1] // step
        below, beside = max(piece[0] - rows, 0), max(piece[1] - columns, 0)
        batch = functional.pad(batch, (0, CELL * beside, 0, CELL * below), mode="replicate")
        is_one_piece = rows <= piece[0] and columns <= piece[1]
        tokens = self._of_piece(batch, piece) if is_one_piece else self._blended(batch, piece)
        return tokens[:, :, :rows, :columns].float().clamp(-_LARGEST_HALF, _LARGEST_HALF).half()

    def _of_piece(self, batch: Tensor, cells: Cells) -> Tensor:
        step = self.encoder.patch or CELL
        size = self.only_size or (step * cells[0], step * cells[1])
        if size != batch.shape[2:]:
            batch = functional.interpolate(batch, size, mode="bilinear", antialias=True)
        return self.layout(self.encoder.outputs(batch), cells)

    def _blended(self, batch: Tensor, piece: Cells) -> Tensor:
        """Average the pieces, each of which fades towards its edges."""
        rows, columns = (side // CELL for side in batch.shape[2:])
        fade = torch.outer(*map(_tent, piece)).to(batch.device)
        total = batch.new_zeros(0)
        weights = batch.new_zeros(rows, columns)
        for top, left in itertools.product(_starts(rows, piece[0]), _starts(columns, piece[1])):
            bottom, right = top + piece[0], left + piece[1]
            pixels = batch[:, :, CELL * top : CELL * bottom, CELL * left : CELL * right]
            tokens = self._of_piece(pixels, piece)
            if not total.numel():
                total = batch.new_zeros(*tokens.shape[:2], rows, columns)
            total[:, :, top:bottom, left:right] += fade * tokens
            weights[top:bottom, left:right] += fade
        return total / weights


def _starts(cells: int, piece: int) -> list[int]:
    count = 1 + math.ceil((cells - piece) / max(piece - _PIECE_OVERLAP, 1))
    return np.linspace(0, cells - piece, count).round().astype(int).tolist()


def _tent(length: int) -> Tensor:
    rising = torch.arange(length) + 0.5
    return torch.minimum(rising, rising.flip(0))


@contextlib.contextmanager
def inference(device: torch.device, may_halve: bool = True) -> Iterator[None]:
    """Run on one thread, since Dask supplies the others, and in half precision where it is fast."""
    is_fast = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("avx512_bf16", False)
    )
    with (
        on_one_thread(),
        torch.inference_mode(),
        torch.autocast(device.type, torch.bfloat16, may_halve and is_fast),
    ):
        yield
