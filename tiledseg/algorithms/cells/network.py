"""A small U-Net that learns objects' borders from a few outlines, in seconds on one core.

It sees the image at the size at which an object's radius is `borders.RADIUS`, with the classifier's
mask as a last plane. `period` is the image's pixels for each `NETWORK_STRIDE` of its own.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tiledseg.algorithms.cells.borders import Example, Known, lesson
from tiledseg.algorithms.cells.rule import NETWORK_STRIDE
from tiledseg.algorithms.kernels.torch_threads import on_one_thread

_WIDTHS = (16, 24, 32, 32)
_STEPS = 300
_RATE = 6e-3
_CROP = 64
_CROPS_AT_OUTLINES, _CROPS_ANYWHERE = 6, 2
_KEEPS_MASK = 0.7  # Of the crops. Without it, the network would copy the classifier's errors.


class _UNet(nn.Module):
    """Its finest level has half the input's size, and four outputs for each of its pixels."""

    def __init__(self, planes: int) -> None:
        super().__init__()
        down = zip((planes, *_WIDTHS), _WIDTHS, strict=False)
        up = itertools.pairwise(_WIDTHS)
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in down)
        self.up = nn.ModuleList(_layer(a + b, a) for a, b in up)
        self.last = nn.Conv2d(_WIDTHS[0], 3 * 4, 3, padding=1)

    def forward(self, values: Tensor) -> Tensor:
        levels = []
        for layer in self.down:
            values = layer(values)
            levels.append(values)
        for layer, level in zip(reversed(self.up), levels[-2::-1], strict=True):
            values = layer(torch.cat([level, functional.interpolate(values, scale_factor=2.0)], 1))
        return functional.pixel_shuffle(self.last(values), 2)


def trained(
    examples: Sequence[Example], outlined: int, period: float, trust: float
) -> dict[str, np.ndarray]:
    """Return a network's arrays. The first `outlined` examples have an outline at their centre."""
    scaling = _scaling(examples)
    planes = len(scaling["mean"]) + 1
    rng = np.random.default_rng(0)
    with on_one_thread(), torch.enable_grad():
        stacks = [_stack(one, scaling, period, trust) for one in examples]
        centres = [np.multiply(one.centre, NETWORK_STRIDE / period) for one in examples]
        network = _new_network(planes, rng)
        optimiser = torch.optim.AdamW(network.parameters(), _RATE, fused=True)
        rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, _STEPS, pct_start=0.1)
        for _ in range(_STEPS):
            crops = []
            for number in rng.integers(outlined, size=_CROPS_AT_OUTLINES):
                shift = rng.uniform(-_CROP / 5, _CROP / 5, 2)
                crops.append(_crop(stacks[number], centres[number] + shift, rng))
            for number in rng.integers(len(stacks), size=_CROPS_ANYWHERE):
                crops.append(_crop(stacks[number], rng.uniform(0, stacks[number].shape[1:]), rng))
            inputs, weights = torch.cat(crops).split([planes, len(Known)], dim=1)
            optimiser.zero_grad()
            _loss(network(_jittered(inputs, rng)), weights).backward()
            optimiser.step()
            rates.step()
    state = network.state_dict().items()
    return scaling | {
        name: np.array(values.numpy(), order="C") for name, values in state if values.ndim
    }


def chances(
    arrays: Mapping[str, np.ndarray], period: int, planes: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Return ``(3, z, y, x)``: the chances of the background, of an interior and of a rim."""
    _, height, width = mask.shape
    padding = [(0, 0), (period, period + -height % period), (period, period + -width % period)]
    found = np.empty((3, *mask.shape), np.float32)
    with on_one_thread(), torch.inference_mode():
        network = _UNet(len(planes) + 1).eval()
        for name, values in network.state_dict().items():
            if values.ndim:
                values.copy_(torch.tensor(arrays[name]))
        for z in range(len(mask)):
            padded = np.pad(_inputs(planes[:, z], mask[z], arrays), padding, "symmetric")
            small = _resized(torch.from_numpy(padded), NETWORK_STRIDE / period)[None]
            small = small.contiguous(memory_format=torch.channels_last)
            upright, turned = network(small), network(small.flip(2, 3)).flip(2, 3)
            mean = (upright.softmax(1) + turned.softmax(1))[0] / 2
            large = _resized(mean, period / NETWORK_STRIDE).numpy()
            found[:, z] = large[:, period : period + height, period : period + width]
    return found


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _new_network(planes: int, rng: np.random.Generator) -> _UNet:
    """Torch's own random numbers are shared by all threads, so these come from `rng`."""
    network = _UNet(planes)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            bound = layer.weight[0].numel() ** -0.5
            for values in layer.parameters():
                drawn = rng.uniform(-bound, bound, values.shape)
                values.data = torch.tensor(drawn, dtype=torch.float32)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]


def _scaling(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """Return each plane's mean and spread. One that is flat here teaches nothing, and stays 0."""
    pixels = np.concatenate([one.planes[:, one.is_labelled] for one in examples], axis=1)
    # In float32, sums over millions of pixels along this axis are off by several percent.
    mean = pixels.mean(axis=1, dtype=float)
    spread = np.array([plane.std(dtype=float) if np.ptp(plane) else np.inf for plane in pixels])
    return {"mean": mean.astype(np.float32), "spread": spread.astype(np.float32)}


def _inputs(planes: np.ndarray, mask: np.ndarray, scaling: Mapping[str, np.ndarray]) -> np.ndarray:
    standard = (planes - scaling["mean"][:, None, None]) / scaling["spread"][:, None, None]
    return np.concatenate([standard, 2.0 * mask[None] - 1], dtype=np.float32)


def _resized(stack: Tensor, zoom: float) -> Tensor:
    size = [max(round(side * zoom), 1) for side in stack.shape[1:]]
    return functional.interpolate(stack[None], size, mode="bilinear", antialias=True)[0]


def _stack(
    example: Example, scaling: Mapping[str, np.ndarray], period: float, trust: float
) -> Tensor:
    """Return an example's inputs, followed by the weights of what is known."""
    inputs = torch.from_numpy(_inputs(example.planes, example.mask, scaling))
    inputs = _resized(inputs, NETWORK_STRIDE / period)
    sides = zip(inputs.shape[1:], example.mask.shape, strict=True)
    nearest = np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for new, old in sides))
    rasters = example.outlines, example.strokes, example.mask, example.parted
    outlines, strokes, mask, parted = (raster[nearest] for raster in rasters)
    weights = lesson(outlines, strokes, mask, parted, trust) * example.is_labelled[nearest]
    return torch.cat([inputs, torch.from_numpy(weights)])


def _crop(stack: Tensor, centre: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Cut a square around ``(y, x)``, turned, stretched and perhaps mirrored."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.1, 0.1, 2))
    stretch[0] *= rng.choice([-1, 1])
    sides = np.array(stack.shape[:0:-1])
    matrix = np.c_[turn * stretch * _CROP / sides[:, None], 2 * centre[::-1] / sides - 1]
    grid = functional.affine_grid(torch.tensor(matrix).float()[None], [1, 1, _CROP, _CROP], False)
    return functional.grid_sample(stack[None], grid, padding_mode="reflection", align_corners=False)


def _jittered(inputs: Tensor, rng: np.random.Generator) -> Tensor:
    crops, planes = inputs.shape[:2]
    gains = 1 + rng.normal(0, 0.15, (crops, 1)) + rng.normal(0, 0.05, (crops, planes))
    offsets = rng.normal(0, 0.15, (crops, planes))
    gains[:, -1] = rng.random(crops) < _KEEPS_MASK
    offsets[:, -1] = 0
    gain, offset = torch.tensor(np.array([gains, offsets])[..., None, None], dtype=torch.float32)
    return (inputs * gain + offset).contiguous(memory_format=torch.channels_last)


def _loss(outputs: Tensor, weights: Tensor) -> Tensor:
    background, interior, rim = functional.log_softmax(outputs, 1).unbind(1)
    either = torch.logaddexp(background, rim), torch.logaddexp(interior, rim)
    by_known = torch.stack([background, interior, rim, *either], dim=1)
    return -(weights * by_known).sum() / weights.sum().clamp(min=1)
