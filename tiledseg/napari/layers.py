"""A session's picture and result as napari layers, and the part of them that is on the screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import napari
import numpy as np
from napari.utils.colormaps import DirectLabelColormap

from tiledseg.box import Box, triple
from tiledseg.io.image import Image
from tiledseg.viewer.events import Shown
from tiledseg.viewer.picture import first_shown
from tiledseg.viewer.refining import Viewport
from tiledseg.viewer.sketch import Plane

Lazy: TypeAlias = Any
"""A level of a pyramid: any array that napari can slice."""

_TINTS = ("magenta", "green", "blue", "yellow")
_STYLES: dict[str, dict[str, object]] = {
    "probabilities": {"colormap": "magma", "contrast_limits": (0, 1)},
    "confidence": {"colormap": "viridis", "contrast_limits": (0, 1)},
    "unfamiliarity": {"colormap": "inferno", "contrast_limits": (0, 1.5)},
}
_LABELS_OPACITY = 0.45


@dataclass(frozen=True)
class Style:
    """Whether the result is shown, whether labels are outlines, and which classes are hidden."""

    is_visible: bool = True
    is_outlined: bool = False
    hidden: frozenset[str] = frozenset()


class Layers:
    """The layers of one session.

    Attributes
    ----------
    result : napari layer or None
    """

    def __init__(self, viewer: "napari.Viewer", image: Image) -> None:
        self.result: napari.layers.Layer | None = None
        self._viewer = viewer
        self._image = image
        self._pictures: list[napari.layers.Image] = []
        self._shown = Shown("labels")
        self._style = Style()

    @property
    def plane(self) -> Plane:
        """The time point and the plane that the sliders are at."""
        frame_number, z = self._position
        times = self._image.times or [self._image.time]
        return times[frame_number], z

    def viewport(self, left: float, top: float, right: float, bottom: float) -> Viewport | None:
        """Return what is shown, for the canvas's corners in the working grid's pixels."""
        if not self._pictures:
            return None
        frame_number, z = self._position
        layer = self.result or self._pictures[0]
        box = Box(triple((z, top, left)), triple((z + 1, bottom + 1, right + 1)))
        return Viewport(
            frame_number, box & Box.of_shape(self._image.grid.shape), int(layer.data_level)
        )

    def show_picture(self, levels: list[Lazy]) -> None:
        """Add the image, as colour or as one layer for each channel."""
        image = self._image
        coarsest = levels[-1]
        middle = [size // 2 for size in coarsest.shape[1:-2]]
        sample = np.asarray(coarsest[:, *middle], float)
        if len(sample) == 3 and image.rgb is not False:
            white = 255 if coarsest.dtype == np.uint8 else _limits(sample)[1]
            colour = [np.moveaxis(level, 0, -1) for level in levels]
            self._pictures = [self._add(colour, "image", rgb=True, contrast_limits=(0, white))]
        else:
            names = dict(enumerate(image.channel_names))
            self._pictures = [
                self._add(
                    [level[number] for level in levels],
                    name=names.get(channel) or f"channel {channel}",
                    rgb=False,
                    colormap="gray" if len(sample) == 1 else _TINTS[number],
                    blending="additive" if number else "translucent",
                    contrast_limits=_limits(sample[number]),
                )
                for number, channel in enumerate(np.take(image.channels, first_shown(image)))
            ]
        spatial = "zyx"[-image.grid.ndim :]
        self._viewer.dims.axis_labels = tuple(f"t{spatial}" if image.times else spatial)
        self._viewer.reset_view()

    def show(self, shown: Shown) -> None:
        """Replace the result's layer, or remove it."""
        before = self._shown
        self._shown = shown
        if self.result is not None and self.result in self._viewer.layers:
            if shown.levels and shown.quantity == before.quantity:
                self.result.data = _data(shown.levels)
                self.result.editable = False  # napari resets this with the data.
                if shown.classes != before.classes:
                    self.restyle(self._style)
                return
            self._viewer.layers.remove(self.result)
        self.result = None
        if not shown.levels:
            return
        if shown.quantity == "labels":
            arguments = _arguments(shown.levels, shown.quantity)
            self.result = self._viewer.add_labels(**arguments, opacity=_LABELS_OPACITY)
        else:
            style = _STYLES[shown.quantity]
            self.result = self._add(shown.levels, shown.quantity, rgb=False, opacity=0.75, **style)
        self.result.editable = False  # Paint on a result would never reach the export.
        self.restyle(self._style)
        if self._pictures and self._pictures[0] in self._viewer.layers:
            self._viewer.layers.selection.active = self._pictures[0]  # For its contrast.

    def restyle(self, style: Style) -> None:
        """Show the result in another style."""
        was_outlined = self._style.is_outlined
        self._style = style
        if self.result is None:
            return
        self.result.visible = style.is_visible
        if self._shown.quantity == "labels":
            colours: dict[int | None, np.ndarray] = {None: np.zeros(4)}
            for entry in self._shown.classes:
                if entry.name not in style.hidden:
                    colours[entry.value] = np.r_[entry.colour, 255] / 255
            self.result.colormap = DirectLabelColormap(color_dict=colours)
            self.result.contour = int(style.is_outlined)
            if style.is_outlined or was_outlined:
                self.result.opacity = 1 if style.is_outlined else _LABELS_OPACITY

    def refresh(self) -> None:
        """Read the result's pixels again."""
        if self.result is not None:
            self.result.refresh(thumbnail=False, extent=False)

    def go_to(self, plane: Plane, point: Sequence[float] | None = None) -> None:
        """Move the sliders to a plane, and perhaps centre a ``(y, x)`` at full size or more."""
        time, z = plane
        times = self._image.times
        steps = []
        if times:
            steps.append(times.index(time) if time in times else 0)
        if self._image.grid.ndim == 3:
            steps.append(z)
        for axis, step in enumerate(steps):
            self._viewer.dims.set_point(axis, step)
        if point is not None:
            camera = self._viewer.scene.camera
            camera.center = (0, *point)
            camera.zoom = max(camera.zoom, 1)

    def remove(self) -> None:
        """Take all of them out of the viewer."""
        for layer in (self.result, *self._pictures):
            if layer is not None and layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    @property
    def _position(self) -> tuple[int, int]:
        """The frame's number and the plane. Until there is a layer, there are no sliders."""
        steps = [0, 0, *(max(round(at), 0) for at in self._viewer.dims.point[:-2])]
        z = 0
        if self._image.grid.ndim == 3:
            z = min(steps.pop(), self._image.grid.shape[0] - 1)
        frames = len(self._image.times) if self._image.times else 1
        return min(steps[-1], frames - 1), z

    def _add(
        self, levels: list[Lazy], name: str, rgb: bool, **style: object
    ) -> "napari.layers.Image":
        return self._viewer.add_image(**_arguments(levels, name), rgb=rgb, **style)


def _arguments(levels: list[Lazy], name: str) -> dict[str, Lazy]:
    return {"data": _data(levels), "name": name, "multiscale": len(levels) > 1, "cache": False}


def _data(levels: list[Lazy]) -> Lazy:
    return levels if len(levels) > 1 else levels[0]


def _limits(sample: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(sample, [0.002, 0.998])
    return low, high if high > low else low + 1
