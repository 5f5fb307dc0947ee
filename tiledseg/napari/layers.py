"""A session's picture, results and strokes as napari layers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.utils.colormaps import DirectLabelColormap

from tiledseg.io.image import Image
from tiledseg.napari.session import Shown
from tiledseg.napari.sketch import Shape, Sketch

_TINTS = ("magenta", "green", "blue", "yellow")
_STYLES: dict[str, dict[str, Any]] = {
    "confidence": {"colormap": "viridis", "contrast_limits": (0, 1)},
    "unfamiliarity": {"colormap": "inferno", "contrast_limits": (0, 1.5)},
}
_STROKE_WIDTH = 4  # On the screen.
_SETTLED = ("added", "changed", "removed")


class Layers:
    """The layers of one session. `on_edit` is called when a shape is finished, moved or deleted."""

    def __init__(self, viewer: Any, image: Image, on_edit: Callable[[], None]) -> None:
        self._viewer, self._image, self._on_edit = viewer, image, on_edit
        self._pictures: list[Any] = []
        self.results: dict[str, Any] = {}
        self.strokes = viewer.add_shapes(name="strokes", ndim=image.grid.ndim, opacity=0.9)
        self.strokes.events.data.connect(self._edited)
        self._is_redrawing = False

    @property
    def shapes(self) -> list[Shape]:
        """The shapes on the screen."""
        return list(zip(self.strokes.shape_type, self.strokes.data, strict=True))

    def show_picture(self, levels: list[Any]) -> None:
        """Add the image, as colour or as one layer for each channel."""
        coarsest = levels[-1]
        sample = np.asarray(
            coarsest[:, coarsest.shape[1] // 2] if coarsest.ndim == 4 else coarsest, float
        )
        if len(sample) == 3 and self._image.rgb is not False:
            white = 255 if coarsest.dtype == np.uint8 else _limits(sample)[1]
            colour = [np.moveaxis(level, 0, -1) for level in levels]
            self._pictures = [self._add(colour, "image", rgb=True, contrast_limits=(0, white))]
        else:
            self._pictures = [
                self._add(
                    [level[number] for level in levels],
                    f"channel {number}",
                    rgb=False,
                    colormap="gray" if len(sample) == 1 else _TINTS[number],
                    blending="additive",
                    contrast_limits=_limits(plane),
                )
                for number, plane in enumerate(sample)
            ]
        self._viewer.reset_view()

    def show(self, shown: Shown) -> None:
        """Add, replace or remove a result's layer."""
        layer = self.results.pop(shown.quantity, None)
        layer = layer if layer is not None and layer in self._viewer.layers else None
        if not shown.levels:
            if layer is not None:
                self._viewer.layers.remove(layer)
            return
        if layer is not None:
            layer.data = _data(shown.levels)
        elif shown.classes:
            layer = self._add(shown.levels, "labels", "labels", opacity=0.45)
        else:
            layer = self._add(
                shown.levels, shown.quantity, rgb=False, opacity=0.8, **_STYLES[shown.quantity]
            )
        # Paint on a result would never reach the export. napari resets this with the data.
        layer.editable = False
        self.results[shown.quantity] = layer
        colours: dict[Any, Any] = {
            entry.value: np.r_[entry.colour, 255] / 255 for entry in shown.classes
        }
        if colours and layer.metadata.get("classes") != shown.classes:
            layer.metadata["classes"] = shown.classes
            layer.colormap = DirectLabelColormap(color_dict={None: np.zeros(4), **colours})

    def draw(self, sketch: Sketch) -> None:
        """Replace the shapes with the sketch's."""
        self._is_redrawing = True
        try:
            self.strokes.data = []
            if sketch.marks:
                kinds, vertices = zip(*(mark.shape for mark in sketch.marks), strict=True)
                self.strokes.add(list(vertices), shape_type=list(kinds))
        finally:
            self._is_redrawing = False
        self.paint(sketch)

    def paint(self, sketch: Sketch) -> None:
        """Give each shape its class's colour."""
        if len(sketch.marks) == self.strokes.nshapes > 0:
            edges = np.array([[*sketch.colours[mark.name], 255] for mark in sketch.marks]) / 255
            self.strokes.edge_color, self.strokes.face_color = edges, edges * (1, 1, 1, 0.3)
            self.strokes.edge_width = self._width

    def take_up(self, mode: str, colour: tuple[int, ...] | None) -> None:
        """Choose one of the stroke layer's tools."""
        self._viewer.layers.selection.active = self.strokes
        self.strokes.selected_data = set()
        self.strokes.mode = mode
        if colour:
            self.strokes.current_edge_color = np.r_[colour, 255] / 255
            self.strokes.current_face_color = np.r_[colour, 76] / 255
            self.strokes.current_edge_width = self._width

    def go_to(self, position: np.ndarray) -> None:
        """Centre the view on a pixel, zoomed in to at least full size."""
        if len(position) == 3:
            self._viewer.dims.set_point(self._viewer.dims.ndim - 3, position[0])
        self.camera.center, self.camera.zoom = (0, *position[-2:]), max(self.camera.zoom, 1)

    @property
    def camera(self) -> Any:
        """The viewer's camera."""
        return self._viewer.scene.camera

    def remove(self) -> None:
        """Take all of them out of the viewer."""
        for layer in (*self._pictures, *self.results.values(), self.strokes):
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    @property
    def _width(self) -> float:
        return float(_STROKE_WIDTH / self.camera.zoom)

    def _add(self, levels: list[Any], name: str, kind: str = "image", **style: Any) -> Any:
        """Add a layer under the strokes, which stay in hand."""
        add, layers, mode = (
            getattr(self._viewer, f"add_{kind}"),
            self._viewer.layers,
            self.strokes.mode,
        )
        layer = add(_data(levels), name=name, multiscale=len(levels) > 1, cache=False, **style)
        if self.strokes in layers:
            layers.move(layers.index(layer), layers.index(self.strokes))
            layers.selection.active, self.strokes.mode = self.strokes, mode
        return layer

    def _edited(self, event: Any) -> None:
        if not self._is_redrawing and str(event.action) in _SETTLED:
            self._on_edit()


def _data(levels: list[Any]) -> Any:
    return levels if len(levels) > 1 else levels[0]


def _limits(sample: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(sample, [0.002, 0.998])
    return low, high if high > low else low + 1
