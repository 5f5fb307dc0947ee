"""Which of an array's axes are time, channels, z, y and x."""

from collections.abc import Iterable, Sequence

from tiledseg.box import Triple, triple
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.io.images.source import Source

_LETTERS = {
    **{letter: letter for letter in "tczyx"},
    **dict.fromkeys(("s", "band", "bands", "channel", "channels", "variable"), "c"),
    **dict.fromkeys(("lat", "latitude"), "y"),
    **dict.fromkeys(("lon", "longitude"), "x"),
    "time": "t",
}


def axis_letters(names: Iterable[object]) -> str:
    """Return `Source.axes` for dimension names as xarray, zarr and tifffile have them."""
    return "".join(_LETTERS.get(str(name).lower(), "?") for name in names)


def axis_size(shape: Sequence[int], axes: str, letter: str) -> int:
    """Return the length of an axis, or 1 if there is none."""
    return shape[axes.index(letter)] if letter in axes else 1


def spatial_shape(shape: Sequence[int], axes: str) -> Triple:
    """Return the ``(z, y, x)`` of an array's shape."""
    return triple(axis_size(shape, axes, letter) for letter in "zyx")


def channel_axis(axes: str) -> int | None:
    """Return the axis of channels; or else the only unknown one, which `axes=` may make so."""
    if "c" in axes:
        return axes.index("c")
    return axes.index("?") if axes.count("?") == 1 else None


def resolve_axes(source: Source, given: str | None, name: str) -> tuple[str, bool]:
    """Return each axis's letter (``?`` only for size 1), and whether colour was inferred."""
    shape = source.shape
    if given is not None:
        axes = given.lower().replace("s", "c")
        if len(axes) != len(shape) or not _is_complete(axes) or set(axes) - set("tczyx"):
            raise InputError(
                f"`axes={given!r}` does not describe {name}, of shape {shape}: "
                "give one letter of t, c, z, y, x for each axis, including y and x"
            )
        return axes, False
    unknown = [axis for axis, letter in enumerate(source.axes) if letter == "?"]
    if _is_complete(source.axes) and not any(shape[axis] > 1 for axis in unknown):
        return source.axes, False
    if len(unknown) == len(shape) >= 2:
        if len(shape) == 2:
            return "yx", False
        if shape[-1] in (1, 3, 4) and all(size == 1 for size in shape[:-3]):
            return "yxc".rjust(len(shape), "?"), True
        if all(size == 1 for size in shape[:-2]):
            return "yx".rjust(len(shape), "?"), False
    if len(shape) <= 2:
        raise ChoiceNeededError(f"{name} has shape {shape}; an image needs a y and an x axis")
    example = {3: "zyx or cyx", 4: "czyx or zyxc"}.get(len(shape), "tczyx")
    raise ChoiceNeededError(
        f"{name} has shape {shape} and does not name its axes; give `axes=`, such as {example}"
    )


def _is_complete(axes: str) -> bool:
    return axes.count("y") == axes.count("x") == 1 and axes.count("z") < 2 and axes.count("t") < 2
