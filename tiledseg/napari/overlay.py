"""A transparent sheet over napari's canvas, which shows the drawing and takes the brush's strokes.

napari cannot paint on a multiscale layer, and its shapes have no holes and vanish when zoomed out.
This sheet also never waits for a layer, so a stroke shows at once however busy the rest is.
"""

import weakref
from collections.abc import Callable, Collection

import napari
import numpy as np
import shapely
from qtpy import QtCore, QtGui, QtWidgets

from tiledseg.classes import Colour
from tiledseg.viewer.drawing import Drawing, brush_area, lasso_area
from tiledseg.viewer.sketch import Mark, Plane

Qt = QtCore.Qt
EventType = QtCore.QEvent.Type

_EDGE = 2.0  # Pixels on the screen.
_RING = 28
_OFF_SCREEN = QtCore.QPointF(-1e4, -1e4)


class Overlay(QtWidgets.QWidget):
    """`on_stroke` is called with the area of each finished stroke, in the grid's ``(x, y)``.

    Attributes
    ----------
    canvas : QWidget
    tool : {"brush", "eraser", "lasso", "pan"}
    brush_size : int
        In pixels of the working grid.
    colour : tuple of int
    place : tuple of int, or None
        A ``(y, x)`` to ring.
    """

    def __init__(
        self,
        canvas: QtWidgets.QWidget,
        viewer: "napari.Viewer",
        on_stroke: Callable[[shapely.Geometry], None],
    ) -> None:
        super().__init__(canvas)
        self.canvas = canvas
        self.tool = "pan"
        self.brush_size = 5
        self.is_panning = False
        self.colour: Colour = (255, 255, 255)
        self.place: tuple[int, int] | None = None
        self._viewer = viewer
        self._on_stroke = on_stroke
        self._marks: list[tuple[str, Mark, Colour]] = []
        self._paths = weakref.WeakKeyDictionary[Mark, QtGui.QPainterPath]()
        self._points: list[tuple[float, float]] = []  # Of the stroke in progress.
        self._cursor = _OFF_SCREEN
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
        y, x = camera.center[-2:]
        down, right = map(str, camera.orientation2d)
        signs = 1 if right == "right" else -1, 1 if down == "down" else -1
        transform = QtGui.QTransform().translate(self.width() / 2, self.height() / 2)
        return transform.scale(*np.multiply(signs, camera.zoom)).translate(-x - 0.5, -y - 0.5)

    @property
    def corners(self) -> tuple[float, ...]:
        """The left, top, right and bottom of the canvas, on the working grid."""
        to_grid, _ = self.to_screen.inverted()
        return to_grid.mapRect(QtCore.QRectF(self.rect())).getCoords()

    def draw(self, drawing: Drawing, plane: Plane, hidden: Collection[str]) -> None:
        """Show the marks of one plane, with the smaller on top as in training."""
        self._marks = [
            (kind, mark, drawing.colours(kind)[mark.name])
            for kind, contents in drawing.state.items()
            for mark in sorted(contents.marks, key=lambda mark: -mark.geometry.area)
            if (kind == "regions" or mark.is_on(plane)) and mark.name not in hidden
        ]
        self.update()

    def eventFilter(self, watched: QtCore.QObject | None, event: QtCore.QEvent | None) -> bool:
        """Take the left button from the canvas while a tool is in hand."""
        kind = event.type() if event else None
        if isinstance(event, QtGui.QResizeEvent):
            self.resize(event.size())
        elif kind == EventType.Leave:
            self._cursor = _OFF_SCREEN
            self.update()
        is_idle = self.tool == "pan" or self.is_panning or not self.is_usable
        if not isinstance(event, QtGui.QMouseEvent) or (is_idle and not self._points):
            return False
        is_left = event.button() == Qt.MouseButton.LeftButton
        self._cursor = event.position()
        self.update()
        is_press = is_left and kind in (EventType.MouseButtonPress, EventType.MouseButtonDblClick)
        if not (self._points or is_press):
            return False
        to_grid, _ = self.to_screen.inverted()
        at = to_grid.map(self._cursor)
        self._points.append((at.x(), at.y()))
        if is_left and kind == EventType.MouseButtonRelease:
            points = np.array(self._points)
            self._points = []
            is_lasso = self.tool == "lasso"
            self._on_stroke(lasso_area(points) if is_lasso else brush_area(points, self.brush_size))
        return True

    def paintEvent(self, event: QtGui.QPaintEvent | None) -> None:
        """Paint the marks, the stroke in progress, the brush's outline and any place."""
        if not self.is_usable:
            return
        transform = self.to_screen
        painter = QtGui.QPainter(self)
        painter.setRenderHint(QtGui.QPainter.RenderHint.Antialiasing)
        left, top, right, bottom = self.corners
        for kind, mark, colour in self._marks:
            x_min, y_min, x_max, y_max = mark.geometry.bounds
            if x_max >= left and x_min <= right and y_max >= top and y_min <= bottom:
                if mark not in self._paths:
                    self._paths[mark] = _path_of(mark.geometry)
                _paint_mark(painter, transform.map(self._paths[mark]), kind, mark.name, colour)
        width = max(self.brush_size * abs(transform.m11()), _EDGE)
        if self._points:
            points = self._points[:1] + self._points  # A single point is a line too.
            line = transform.map(QtGui.QPolygonF([QtCore.QPointF(x, y) for x, y in points]))
            shade = (255, 255, 255, 150) if self.tool == "eraser" else (*self.colour, 220)
            painter.setPen(_pen(shade, _EDGE if self.tool == "lasso" else width))
            painter.drawPolyline(line)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if self.tool in ("brush", "eraser"):
            _paint_ring(painter, self._cursor, radius=width / 2 + 1, edge=1.0)
        if self.place is not None:
            y, x = self.place
            centre = transform.map(QtCore.QPointF(x + 0.5, y + 0.5))
            _paint_ring(painter, centre, radius=_RING, edge=3.0)


def _paint_ring(
    painter: QtGui.QPainter, centre: QtCore.QPointF, radius: float, edge: float
) -> None:
    for shade, width in (((0, 0, 0, 255), edge + 2), ((255, 255, 255, 255), edge)):
        painter.setPen(_pen(shade, width))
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
        area = part if part.area else part.buffer(0.5, quad_segs=2)
        for ring in shapely.get_rings(shapely.get_parts(area)):
            path.addPolygon(QtGui.QPolygonF([QtCore.QPointF(x, y) for x, y in ring.coords]))
    return path
