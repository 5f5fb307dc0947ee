"""What a model requires of an image, and how an image is brought to it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from tiledseg.algorithms.features.scales import Scales
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image, image_with, reopened
from tiledseg.io.options import can_hold
from tiledseg.jobs.channel_matching import find_channels, match_channels, real_names
from tiledseg.options.groups import ImageOptions
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, silent

_SAME_RESOLUTION = 0.02  # Closer than this, resampling would only blur.
_FIXED = ("level", "mpp", "channels")

Channels = Sequence[int] | Sequence[str]
Given = TypeVar("Given", bound=ImageOptions)


class MismatchError(InputError):
    """An image is sound, but not of the kind that a model is for."""


@dataclass(frozen=True)
class InputSpec:
    """The form that all of a model's images have, once opened.

    Attributes
    ----------
    ndim : int
    dtype : str
    channel_count : int
        In the file, without alpha.
    channels : list of int or of str, or None
        Those that are used, if not all. Names are looked up in each image.
    mpp : float or None
        The pixel size, in `unit`; None if the training images were not calibrated.
    unit : str or None
    level : int
        The pyramid level, if there is no `mpp`.
    depth : int
        Of the feature pyramid.
    nodata : float, "none" or None
        The option that the training images were read with, and so the default for others.
    stride : int
        Pixels between ids along the finest axis.
    network : Network or None
    channel_names : list of str, or None
        Those of all a training image's channels, unless `channels` has names. Some may be empty.
    channels_used : list of int, or None
        Which of those are used, in order. None stands for all.
    """

    ndim: int
    dtype: str
    channel_count: int
    channels: Channels | None
    mpp: float | None
    unit: str | None
    level: int
    depth: int
    nodata: float | Literal["none"] | None
    stride: int = 1
    network: Network | None = None
    channel_names: list[str] | None = None
    channels_used: list[int] | None = None

    @classmethod
    def of(cls, image: object, options: ImageOptions) -> "InputSpec":
        """Take the requirements from an image, as `options` open it or as it was opened."""
        stored = _as_stored(image, options)
        asked = image.options if isinstance(image, Image) else options
        fixed = {name: getattr(asked, name) for name in _FIXED}
        chosen = reopened(stored, stored.options.updated(**fixed))
        grid = chosen.grid
        channels = chosen.options.channels
        keeps_names = bool(stored.channel_names) and not _are_names(channels)
        return cls(
            ndim=grid.ndim,
            dtype=stored.dtype.name,
            channel_count=len(stored.channels),
            channels=channels,
            mpp=grid.spacing[2] if grid.unit else None,
            unit=grid.unit,
            level=asked.level or 0,
            depth=ChunkedImage.of(chosen).scales.depth,
            nodata=chosen.options.nodata,
            channel_names=list(stored.channel_names) if keeps_names else None,
            channels_used=list(chosen.channels) if keeps_names else None,
        )

    @classmethod
    def joined(cls, specs: Sequence["InputSpec"]) -> "InputSpec":
        """Return the first calibrated image's requirements, with the fullest channel names."""
        first = next((spec for spec in specs if spec.unit), specs[0])
        alike = [spec for spec in specs if spec.channel_count == first.channel_count]
        named = max(alike, key=lambda spec: len(real_names(spec.channel_names or ())))
        return dataclasses.replace(
            first, channel_names=named.channel_names, channels_used=named.channels_used
        )

    def open(
        self, image: object, options: ImageOptions, progress: Progress = silent
    ) -> ChunkedImage:
        """Open an image at this resolution, or refuse it."""
        if given := [name for name in _FIXED if getattr(options, name) is not None]:
            raise InputError(f"the model fixes `{given[0]}=`; choose it when training")
        stored = _as_stored(image, options)
        channels = self._named_in(stored) or self._channels_in(stored, progress)
        self._require_alike(stored)
        if options.spacing is not None and stored.options.spacing is None:
            text = f"{stored.name} keeps its own pixel size, and not the given one."
            progress(Note(text, is_warning=True))
        opening = stored.options.updated(channels=channels, **self._resolution(stored))
        if opening.nodata is None and can_hold(stored.dtype, self.nodata):
            opening = opening.updated(nodata=self.nodata)
        opened = reopened(stored, opening)
        if isinstance(image, Image):
            _require_same_choices(image, opened)
        shape = opened.grid.shape
        scales = dataclasses.replace(Scales.fit(shape, opened.grid.spacing), depth=self.depth)
        return ChunkedImage.of(opened, self.network, self.stride, scales)

    def _named_in(self, image: Image) -> list[int] | None:
        """Return the model's channels among more or fewer, if their names leave no doubt."""
        if len(image.channels) == self.channel_count:
            return None
        if _are_names(self.channels):
            wanted = [str(channel) for channel in self.channels or ()]
            return find_channels(wanted, range(len(wanted)), image.channel_names)
        wanted = self.channel_names or []
        return find_channels(wanted, self.channels_used or range(len(wanted)), image.channel_names)

    def _channels_in(self, image: Image, progress: Progress) -> Channels | None:
        """Return the option that gives an image's channels in the model's order."""
        _require_count(image, "channels", len(image.channels), self.channel_count)
        wanted = self.channel_names or []
        present = list(image.channel_names)
        if _are_names(self.channels) or (present == wanted and self.channels_used is None):
            return self.channels
        default = [int(channel) for channel in self.channels or image.channels]
        used = self.channels_used or range(len(default))
        match = match_channels(wanted, used, present, default)
        comparison = (
            f"{image.name} has the channels {_listed(present)}, "
            f"but the model is for {_listed(wanted)}"
        )
        if match.clashing:
            raise MismatchError(
                f"{comparison}, and the names do not settle which is which; put them in the "
                "model's order, or train with `channels=` as names that occur once"
            )
        if match.renamed and match.shares_a_name and not self.channels:
            raise MismatchError(
                f"{comparison}; if they are the same, train with `channels=` as numbers"
            )
        has_names = real_names(wanted) or real_names(present)
        # One channel, or red, green and blue, can be in no other order.
        may_be_reordered = len(image.channels) > 1 and not image.rgb
        if match.renamed or (match.unchecked and has_names and may_be_reordered):
            text = f"{comparison}. Those that no name matches are taken in their order."
            progress(Note(text, is_warning=True))
        return self.channels if match.order == default else match.order

    def _require_alike(self, image: Image) -> None:
        _require_count(image, "spatial axes", image.grid.ndim, self.ndim)
        if self.unit and image.grid.unit != self.unit:
            problem = "have no size; give `spacing=`"
            if image.grid.unit:
                problem = f"are in {image.grid.unit}s"
            raise MismatchError(
                f"the model is for pixels of {self.mpp:.4g} {self.unit}s, "
                f"but those of {image.name} {problem}"
            )

    def _resolution(self, image: Image) -> dict[str, float]:
        if self.mpp is None:
            return {"level": self.level}
        grid = image.grid
        for level, shape in enumerate(grid.level_shapes):
            spacing = np.multiply(grid.base_spacing, grid.level_shapes[0]) / shape
            if np.allclose(spacing[1:], self.mpp, rtol=_SAME_RESOLUTION, atol=0):
                return {"level": level}
        return {"mpp": self.mpp}


def unfixed(options: Given) -> Given:
    """Return options without those that a model fixes."""
    return options.updated(**dict.fromkeys(_FIXED))


def _require_count(image: Image, what: str, present: int, wanted: int) -> None:
    if present != wanted:
        remedy = "leave it out, or train a model for its kind"
        if storage.is_plain_folder(image.name):
            remedy = "a folder is read as one image, so for several, name the files in it"
        raise MismatchError(
            f"{image.name} has {present} {what}, but the model is for {wanted}; {remedy}"
        )


def _are_names(channels: Channels | None) -> bool:
    return any(isinstance(channel, str) for channel in channels or ())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name or "(unnamed)" for name in names) or "(no names)"


def _require_same_choices(given: Image, needed: Image) -> None:
    """Refuse an image that was opened with other channels or pixels than the model needs."""
    chosen = given.options
    if chosen.channels is not None and given.channels != needed.channels:
        raise MismatchError(
            f"{given.name} was opened with the channels {list(given.channels)}, but the model "
            f"needs {list(needed.channels)}; open it without `channels=`"
        )
    is_same = np.allclose(given.grid.scale, needed.grid.scale, rtol=_SAME_RESOLUTION, atol=0)
    if not is_same and (chosen.level is not None or chosen.mpp is not None):
        raise MismatchError(
            f"{given.name} was opened with {_resolution_text(chosen)}, but the model needs "
            f"{_resolution_text(needed.options)}; open it without `level=` and `mpp=`"
        )


def _resolution_text(options: ImageOptions) -> str:
    return f"`level={options.level}`" if options.mpp is None else f"`mpp={options.mpp:.4g}`"


def _as_stored(image: object, options: ImageOptions) -> Image:
    """Open level 0 with all channels. One `spacing` must not override a cohort's own."""
    if isinstance(image, Image):
        own = image_with(image, options).options
        return reopened(image, unfixed(own))
    plain = unfixed(options).updated(spacing=None)
    stored = image_with(image, plain)
    if stored.grid.unit or options.spacing is None:
        return stored
    return image_with(image, plain.updated(spacing=options.spacing))
