"""A transparent sheet over napari's canvas, which shows the drawing and takes the brush's strokes.

napari cannot paint on a multiscale layer, and its shapes have no holes and vanish when zoomed out.
This sheet also never waits for a layer, so a stroke shows at once however busy the rest is.
"""

import weakref
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import shapely
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.classes import Colour
from tiledseg.viewer.drawing import Drawing, brush_area, lasso_area
from tiledseg.viewer.sketch import Mark, Plane

Qt, Kinds = QtCore.Qt, QtCore.QEvent.Type

_EDGE = 2.0  # Pixels on the screen.
_RING = 28


class Overlay(QtWidgets.QWidget):
    """`on_stroke` is called with the area of each finished stroke, in the grid's ``(x, y)``.

    Attributes
    ----------
    tool : {"brush", "eraser", "lasso", "pan"}
    brush_size : int
        In pixels of the working grid.
    colour : tuple of int
    place : ndarray or None
        A ``(y, x)`` to ring.
    """

    def __init__(
        self, canvas: QtWidgets.QWidget, viewer: Any, on_stroke: Callable[[Any], None]
    ) -> None:
        super().__init__(canvas)
        self._canvas, self._viewer, self._on_stroke = canvas, viewer, on_stroke
        self.tool, self.brush_size, self.is_panning = "pan", 5, False
        self.colour: Colour = (255, 255, 255)
        self.place: Any = None
        self._marks: list[tuple[str, Mark, Colour]] = []
        self._paths = weakref.WeakKeyDictionary[Mark, QtGui.QPainterPath]()
        self._points, self._cursor = list[tuple[float, float]](), QtCore.QPointF(-1e4, -1e4)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.resize(canvas.size())
        canvas.installEventFilter(self)
        self.show()

    @property
    def is_usable(self) -> bool:
        """Whether the canvas shows y and x of one plane, which is all that can be drawn on."""
        dims = self._viewer.dims
        return (
            tuple(dims.displayed) == (dims.ndim - 2, dims.ndim - 1)
            and not self._viewer.canvas.grid.enabled
        )

    @property
    def to_screen(self) -> QtGui.QTransform:
        """The map from the working grid's ``(x, y)``, in which pixels start at whole numbers."""
        camera = self._viewer.scene.camera
        (y, x), (down, right) = camera.center[-2:], map(str, camera.orientation2d)
        signs = 1 if right == "right" else -1, 1 if down == "down" else -1
        transform = QtGui.QTransform().translate(self.width() / 2, self.height() / 2)
        return transform.scale(*np.multiply(signs, camera.zoom)).translate(-x - 0.5, -y - 0.5)

    @property
    def corners(self) -> tuple[float, ...]:
        """The left, top, right and bottom of the canvas, on the working grid."""
        return self.to_screen.inverted()[0].mapRect(QtCore.QRectF(self.rect())).getCoords()

    def draw(self, drawing: Drawing, plane: Plane, hidden: Collection[str]) -> None:
        """Show the marks of one plane, with the smaller on top as in training."""
        self._marks = [
            (kind, mark, drawing.colours(kind)[mark.name])
            for kind, contents in drawing.state.items()
            for mark in sorted(contents.marks, key=lambda mark: -mark.geometry.area)
            if (kind == "regions" or mark.is_on(plane)) and mark.name not in hidden
        ]
        self.update()

    def eventFilter(self, _: Any, event: Any) -> bool:
        """Take the left button from the canvas while a tool is in hand."""
        kind = event.type()
        if kind == Kinds.Resize:
            self.resize(event.size())
        elif kind == Kinds.Leave:
            self._cursor = QtCore.QPointF(-1e4, -1e4)
            self.update()
        is_idle = self.tool == "pan" or self.is_panning or not self.is_usable
        if not isinstance(event, QtGui.QMouseEvent) or (is_idle and not self._points):
            return False
        is_left = event.button() == Qt.MouseButton.LeftButton
        self._cursor = event.position()
        self.update()
        if not (
            self._points
            or (is_left and kind in (Kinds.MouseButtonPress, Kinds.MouseButtonDblClick))
        ):
            return False
        at = self.to_screen.inverted()[0].map(self._cursor)
        self._points.append((at.x(), at.y()))
        if is_left and kind == Kinds.MouseButtonRelease:
            points, self._points = np.array(self._points), []
            self._on_stroke(
                lasso_area(points) if self.tool == "lasso" else brush_area(points, self.brush_size)
            )
        return True

    def paintEvent(self, _: Any) -> None:
        """Paint the marks, the stroke in progress, the brush's outline and any place."""
        if not self.is_usable:
            return
        painter, transform = QtGui.QPainter(self), self.to_screen
        painter.setRenderHint(QtGui.QPainter.RenderHint.Antialiasing)
        left, top, right, bottom = self.corners
        for kind, mark, colour in self._marks:
            a, b, c, d = mark.geometry.bounds
            if c >= left and a <= right and d >= top and b <= bottom:
                if mark not in self._paths:
                    self._paths[mark] = _path_of(mark.geometry)
                _paint_mark(painter, transform.map(self._paths[mark]), kind, mark.name, colour)
        width = max(self.brush_size * abs(transform.m11()), _EDGE)
        if self._points:
            line = transform.map(
                QtGui.QPolygonF([QtCore.QPointF(*p) for p in self._points[:1] + self._points])
            )
            shade = (255, 255, 255, 150) if self.tool == "eraser" else (*self.colour, 220)
            painter.setPen(_pen(shade, _EDGE if self.tool == "lasso" else width))
            painter.drawPolyline(line)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        rings = [(self._cursor, width / 2 + 1, 1.0)] * (self.tool in ("brush", "eraser"))
        if self.place is not None:
            rings.append((transform.map(QtCore.QPointF(*(self.place[::-1] + 0.5))), _RING, 3.0))
        for centre, radius, edge in rings:
            for shade, extra in (((0, 0, 0, 255), 2), ((255, 255, 255, 255), 0)):
                painter.setPen(_pen(shade, edge + extra))
                painter.drawEllipse(centre, radius, radius)


def _paint_mark(
    painter: QtGui.QPainter, path: QtGui.QPainterPath, kind: str, name: str, colour: Colour
) -> None:
    # A dark edge sets a stroke off from labels of its own colour, and keeps a thin one visible.
    painter.strokePath(path, _pen((0, 0, 0, 200), 2 * _EDGE))
    painter.strokePath(path, _pen((*colour, 255), _EDGE, kind == "regions"))
    if kind == "regions":
        corner = path.boundingRect().topLeft() - QtCore.QPointF(0, 5)
        size = QtCore.QRectF(painter.fontMetrics().boundingRect(name)).translated(corner)
        painter.fillRect(size.adjusted(-3, 0, 4, 0), QtGui.QColor(0, 0, 0, 170))
        painter.setPen(QtGui.QColor("white"))
        painter.drawText(corner, name)
    else:
        pattern = Qt.BrushStyle.DiagCrossPattern if kind == "edits" else Qt.BrushStyle.SolidPattern
        painter.fillPath(path, QtGui.QBrush(QtGui.QColor(*(*colour, 215)), pattern))


def _pen(colour: tuple[int, ...], width: float, is_dashed: bool = False) -> QtGui.QPen:
    style = Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine
    brush = QtGui.QBrush(QtGui.QColor(*colour))
    return QtGui.QPen(brush, width, style, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin)


def _path_of(geometry: shapely.Geometry) -> QtGui.QPainterPath:
    """Return the outline of what is trained on, in which lines and points are one pixel wide."""
    path = QtGui.QPainterPath()
    for part in shapely.get_parts(geometry):
        for ring in shapely.get_rings(
            shapely.get_parts(part if part.area else part.buffer(0.5, 2))
        ):
            path.addPolygon(QtGui.QPolygonF([QtCore.QPointF(x, y) for x, y in ring.coords]))
    return path
