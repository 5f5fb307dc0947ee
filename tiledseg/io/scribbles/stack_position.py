"""Where in a stack Fiji's tools put a shape. What their numbers mean depends on the image."""

from dataclasses import dataclass

from tiledseg.io.scribbles.base import Canvas


@dataclass(frozen=True)
class StackPosition:
    """A place in one of three forms. The numbers start at 1, and 0 is "not stated".

    Attributes
    ----------
    z, frame : int
        In a hyperstack.
    plane : int
        In a plain stack, whose planes are slices or frames.
    index : int
        Among all pictures of a hyperstack: channels count fastest, then slices, then frames.
    """

    z: int = 0
    frame: int = 0
    plane: int = 0
    index: int = 0

    def on(self, canvas: Canvas, needs_frame: bool) -> tuple[int, int | None] | None:
        """Return z and the time point from 0, or None if one that is needed is not stated."""
        is_volume = canvas.grid.ndim == 3
        is_movie = canvas.size("t") > 1
        if self.index or self.plane:
            number = (self.index - 1) // _channels(canvas) if self.index else self.plane - 1
            if self.index and is_volume and is_movie:
                time, z = divmod(number, canvas.grid.level_shapes[0][0])
                return z, time
            if is_volume:
                return number, 0
            return (0, number) if is_movie else (0, 0)
        if is_volume and not self.z:
            return None
        z = max(self.z - 1, 0)
        if is_movie and not self.frame:
            return None if needs_frame else (z, None)
        return z, max(self.frame - 1, 0)


def _channels(canvas: Canvas) -> int:
    """Return how many pictures ImageJ makes of one plane. Red, green and blue together are one."""
    is_rgb = canvas.axes.endswith("c") and canvas.size("c") in (3, 4)
    return 1 if is_rgb else max(canvas.size("c"), 1)
