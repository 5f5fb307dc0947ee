"""A session's picture and result as napari layers, and the part of them that is on the screen."""

from collections.abc import Collection
from typing import Any

import numpy as np
from napari.utils.colormaps import DirectLabelColormap

from tiledseg.box import Box, triple
from tiledseg.io.image import Image
from tiledseg.viewer.refining import Viewport
from tiledseg.viewer.session import Shown
from tiledseg.viewer.sketch import Plane

_TINTS = ("magenta", "green", "blue", "yellow")
_STYLES: dict[str, dict[str, Any]] = {
    "probabilities": {"colormap": "magma", "contrast_limits": (0, 1)},
    "confidence": {"colormap": "viridis", "contrast_limits": (0, 1)},
    "unfamiliarity": {"colormap": "inferno", "contrast_limits": (0, 1.5)},
}


class Layers:
    """The layers of one session.

    Attributes
    ----------
    result : napari layer or None
    """

    def __init__(self, viewer: Any, image: Image) -> None:
        self._viewer, self._image, self._shown = viewer, image, Shown("labels", [])
        self._pictures: list[Any] = []
        self.result: Any = None
        self._style: tuple[bool, bool, Collection[str]] = True, False, ()

    @property
    def plane(self) -> Plane:
        """The time point and the plane that the sliders are at."""
        frame, z = self._position
        return (self._image.times or [self._image.time])[frame], z

    def viewport(self, left: float, top: float, right: float, bottom: float) -> Viewport | None:
        """Return what is shown, for the canvas's corners in the working grid's pixels."""
        if not self._pictures:
            return None
        (frame, z), layer = self._position, self.result or self._pictures[0]
        box = Box(triple((z, top, left)), triple((z + 1, bottom + 1, right + 1)))
        return Viewport(frame, box & Box.of_shape(self._image.grid.shape), int(layer.data_level))

    def show_picture(self, levels: list[Any]) -> None:
        """Add the image, as colour or as one layer for each channel."""
        coarsest, names = levels[-1], self._image.channel_names
        sample = np.asarray(coarsest[:, *(size // 2 for size in coarsest.shape[1:-2])], float)
        if len(sample) == 3 and self._image.rgb is not False:
            white = 255 if coarsest.dtype == np.uint8 else _limits(sample)[1]
            colour = [np.moveaxis(level, 0, -1) for level in levels]
            self._pictures = [self._add(colour, "image", rgb=True, contrast_limits=(0, white))]
        else:
            shown = np.linspace(0, len(self._image.channels) - 1, len(sample), dtype=int)
            self._pictures = [
                self._add(
                    [level[number] for level in levels],
                    (names[channel] if channel < len(names) else "") or f"channel {channel}",
                    rgb=False,
                    colormap="gray" if len(sample) == 1 else _TINTS[number],
                    blending="additive" if number else "translucent",
                    contrast_limits=_limits(sample[number]),
                )
                for number, channel in enumerate(np.take(self._image.channels, shown))
            ]
        self._viewer.dims.axis_labels = ("t",) * bool(self._image.times) + tuple(
            "zyx"[-self._image.grid.ndim :]
        )
        self._viewer.reset_view()

    def show(self, shown: Shown) -> None:
        """Replace the result's layer, or remove it."""
        before, self._shown = self._shown, shown
        if self.result is not None and self.result in self._viewer.layers:
            if shown.levels and shown.quantity == before.quantity:
                self.result.data = _data(shown.levels)
                self.result.editable = False  # napari resets this with the data.
                return self.style(*self._style) if shown.classes != before.classes else None
            self._viewer.layers.remove(self.result)
        self.result = None
        if shown.levels:
            style = {"kind": "labels"} if shown.quantity == "labels" else _STYLES[shown.quantity]
            self.result = self._add(
                shown.levels, shown.quantity, opacity=0.45 if "kind" in style else 0.75, **style
            )
            self.result.editable = False  # Paint on a result would never reach the export.
            self.style(*self._style)
            if self._pictures and self._pictures[0] in self._viewer.layers:
                self._viewer.layers.selection.active = self._pictures[0]  # For its contrast.

    def style(self, is_visible: bool, is_outlined: bool, hidden: Collection[str]) -> None:
        """Show or hide the result, draw labels as outlines or filled, and hide some classes."""
        was_outlined, self._style = self._style[1], (is_visible, is_outlined, set(hidden))
        if self.result is None:
            return
        self.result.visible = is_visible
        if self._shown.quantity == "labels":
            classes = (entry for entry in self._shown.classes if entry.name not in hidden)
            colours: Any = {entry.value: np.r_[entry.colour, 255] / 255 for entry in classes}
            self.result.colormap = DirectLabelColormap(color_dict={None: np.zeros(4), **colours})
            self.result.contour = int(is_outlined)
            if is_outlined or was_outlined:
                self.result.opacity = 1 if is_outlined else 0.45

    def refresh(self) -> None:
        """Read the result's pixels again."""
        if self.result is not None:
            self.result.refresh(thumbnail=False, extent=False)

    def go_to(self, plane: Plane, point: Any = None) -> None:
        """Move the sliders to a plane, and perhaps centre a ``(y, x)`` at full size or more."""
        times, camera = self._image.times, self._viewer.scene.camera
        steps = [times.index(plane[0])] if times and plane[0] in times else [0] * bool(times)
        for axis, step in enumerate(steps + [plane[1]] * (self._image.grid.ndim == 3)):
            self._viewer.dims.set_point(axis, step)
        if point is not None:
            camera.center, camera.zoom = (0, *point), max(camera.zoom, 1)

    def remove(self) -> None:
        """Take all of them out of the viewer."""
        for layer in (self.result, *self._pictures):
            if layer is not None and layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    @property
    def _position(self) -> tuple[int, int]:
        steps = [0, 0, *(max(round(at), 0) for at in self._viewer.dims.point[:-2])]
        z = min(steps.pop(), self._image.grid.shape[0] - 1) if self._image.grid.ndim == 3 else 0
        return min(steps[-1], len(self._image.times or [0]) - 1), z

    def _add(self, levels: list[Any], name: str, kind: str = "image", **style: Any) -> Any:
        add = getattr(self._viewer, f"add_{kind}")
        style |= {"rgb": False} if kind == "image" and "rgb" not in style else {}
        return add(_data(levels), name=name, multiscale=len(levels) > 1, cache=False, **style)


def _data(levels: list[Any]) -> Any:
    return levels if len(levels) > 1 else levels[0]


def _limits(sample: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(sample, [0.002, 0.998])
    return low, high if high > low else low + 1
