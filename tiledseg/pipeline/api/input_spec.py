"""What a model requires of an image, and how an image is brought to it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.scales import Scales
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image, open_image
from tiledseg.io.options import ImageOptions
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.source.chunked_image import ChunkedImage

_SAME_RESOLUTION = 0.02  # Closer than this, resampling would only blur.
_FIXED = ("level", "mpp", "channels")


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
        The training images', if all channels are used and each has a name of its own.
    """

    ndim: int
    dtype: str
    channel_count: int
    channels: list[Any] | None
    mpp: float | None
    unit: str | None
    level: int
    depth: int
    nodata: Any
    stride: int = 1
    network: Network | None = None
    channel_names: list[str] | None = None

    @classmethod
    def of(cls, image: Any, options: ImageOptions) -> "InputSpec":
        """Take the requirements from an image, as `options` open it."""
        stored = _as_stored(image, options)
        fixed: Any = {name: options.get(name) for name in _FIXED}
        chosen = open_image(image, **{**stored.options, **fixed})
        grid = chosen.grid
        names = _distinct_names(stored) if options.get("channels") is None else None
        return cls(
            grid.ndim,
            stored.dtype.name,
            len(stored.channels),
            None if options.get("channels") is None else list(chosen.options["channels"] or ()),
            grid.spacing[2] if grid.unit else None,
            grid.unit,
            options.get("level") or 0,
            ChunkedImage.of(chosen).scales.depth,
            chosen.options.get("nodata"),
            channel_names=names,
        )

    def open(self, image: Any, options: ImageOptions) -> ChunkedImage:
        """Open an image at this resolution, or refuse it."""
        if given := [name for name in _FIXED if options.get(name) is not None]:
            raise InputError(f"the model fixes `{given[0]}=`; choose it when training")
        if options.get("nodata") is None:
            options = options | {"nodata": self.nodata}
        stored = _as_stored(image, options)
        self._require_alike(stored)
        opening: Any = {
            "channels": self.channels or self._order(stored),
            **self._resolution(stored),
        }
        opened = open_image(image, **stored.options, **opening)
        shape = opened.grid.shape
        scales = dataclasses.replace(Scales.fit(shape, opened.grid.spacing), depth=self.depth)
        return ChunkedImage.of(opened, self.network, self.stride, scales)

    def _order(self, image: Image) -> list[int] | None:
        """Return where the model's channels are in an image that has them in another order."""
        wanted, found = self.channel_names, _distinct_names(image)
        # With no name in common, other software has named them, and only the order can tell.
        if not wanted or not found or found == wanted or set(found).isdisjoint(wanted):
            return None
        if set(found) != set(wanted):
            raise MismatchError(
                f"{image.handle.name} has the channels {', '.join(found)}, but the model is for "
                f"{', '.join(wanted)}; if they are the same, train with `channels=` as numbers"
            )
        return [image.channels[found.index(name)] for name in wanted]

    def _require_alike(self, image: Image) -> None:
        for what, found, wanted in (
            ("channels", len(image.channels), self.channel_count),
            ("spatial axes", image.grid.ndim, self.ndim),
        ):
            if found != wanted:
                remedy = "leave it out, or train a model for its kind"
                if storage.is_plain_folder(image.handle.name):
                    remedy = "a folder is read as one image, so for several, name the files in it"
                raise MismatchError(
                    f"{image.handle.name} has {found} {what}, but the model is for {wanted}; "
                    + remedy
                )
        if self.unit and image.grid.unit != self.unit:
            problem = (
                f"are in {image.grid.unit}s" if image.grid.unit else "have no size; give `spacing=`"
            )
            raise MismatchError(
                f"the model is for pixels of {self.mpp:.4g} {self.unit}s, "
                f"but those of {image.handle.name} {problem}"
            )

    def _resolution(self, image: Image) -> ImageOptions:
        if self.mpp is None:
            return {"level": self.level}
        grid = image.grid
        for level, shape in enumerate(grid.level_shapes):
            spacing = np.multiply(grid.base_spacing, grid.level_shapes[0]) / shape
            if np.allclose(spacing[1:], self.mpp, _SAME_RESOLUTION, 0):
                return {"level": level}
        return {"mpp": self.mpp}


def _distinct_names(image: Image) -> list[str] | None:
    names = list(image.channel_names)
    return names if all(names) and len(set(names)) == len(image.channels) > 1 else None


def _as_stored(image: Any, options: ImageOptions) -> Image:
    """Open level 0 with all channels. One `spacing` must not override a cohort's own."""
    plain: Any = {k: v for k, v in options.items() if k not in (*_FIXED, "spacing")}
    stored = open_image(image, **plain)
    if stored.grid.unit or options.get("spacing") is None:
        return stored
    return open_image(image, **plain, spacing=options["spacing"])
