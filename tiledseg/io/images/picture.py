"""PNG and JPEG, which can only be decoded whole."""

import io
import threading

import imagecodecs
import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images.orientation import ORIENTATION_TAG
from tiledseg.io.images.source import Source, Window

JPEG_SIGNATURE = b"\xff\xd8\xff"
SIGNATURES = (b"\x89PNG", JPEG_SIGNATURE)
MAX_PIXELS = 250_000_000

_BIT_DEPTH_AT = 24
_GREY_MODES = ("L", "I;16")


class Picture:
    """A picture that is decoded on first use."""

    def __init__(self, content: bytes, name: str, keep_indices: bool) -> None:
        # These classes, unlike Image.open, leave the size limit to us.
        is_jpeg = content.startswith(JPEG_SIGNATURE)
        reader = JpegImagePlugin.JpegImageFile if is_jpeg else PngImagePlugin.PngImageFile
        self._open = lambda: reader(io.BytesIO(content))
        header = self._open()
        width, height = header.size
        if width * height > MAX_PIXELS:
            raise InputError(
                f"{name} has {width * height:,} pixels, and a PNG or JPEG may have at most "
                f"{MAX_PIXELS:,}. Save it as a tiled TIFF or a zarr."
            )
        if is_jpeg and keep_indices:
            raise InputError(
                f"{name} is a JPEG, whose compression smears strokes into very many colours; "
                "save the mask as PNG or TIFF"
            )
        if getattr(header, "n_frames", 1) > 1:
            raise InputError(f"{name} is an animated PNG; save its frames as a TIFF stack")
        mode = header.mode
        transparent = "transparency" in header.info
        self.palette = None
        if mode == "P" and keep_indices:
            swatch = header.copy().resize((256, 1))
            swatch.putdata(range(256))
            self.palette = np.asarray(swatch.convert("RGBA"))[0]
        elif mode in ("P", "CMYK") or (mode == "RGB" and transparent):
            mode = "RGBA" if transparent else "RGB"
        # Pillow would drop the low byte of 16-bit colour.
        is_deep = not is_jpeg and content[_BIT_DEPTH_AT] == 16
        self._mode = mode
        # A PNG's own method decodes the picture, in case the tag comes after the pixels.
        exif = header.getexif() if b"eXIf" in content else Image.Image.getexif(header)
        self.orientation = exif.get(ORIENTATION_TAG, 1)
        self.transparent = header.info.get("transparency") if mode in _GREY_MODES else None
        self._pixels = imagecodecs.png_decode(content) if is_deep else None
        bands = Image.getmodebands(mode)
        shape = (height, width, bands) if bands > 1 else (height, width)
        self.shape = shape if self._pixels is None else self._pixels.shape
        self.dtype = np.dtype(np.uint16 if is_deep else np.uint8)
        self._lock = threading.Lock()

    def __getitem__(self, window: Window) -> np.ndarray:
        with self._lock:
            if self._pixels is None:
                # After a failed attempt, Pillow hands over what it had decoded, without an error.
                picture: Image.Image = self._open()
                if picture.mode != self._mode:
                    picture = picture.convert(self._mode)
                self._pixels = np.asarray(picture).astype(np.uint8, copy=False)
                del self._open
        return self._pixels[window]


def open_picture(location: str, keep_indices: bool = False) -> Source:
    """Open a PNG or JPEG. A palette is applied, unless `keep_indices` asks for a mask's values."""
    picture = Picture(storage.read_bytes(location), location, keep_indices)
    bands = picture.shape[2] if len(picture.shape) == 3 else 1
    return Source(
        [picture],
        "yxc"[: len(picture.shape)],
        rgb=(0, 1, 2) if bands > 2 else (),
        alpha=bands - 1 if bands in (2, 4) else None,
        opaque_share=0.2,  # Editors feather a cut-out widely, and few keep data in a PNG's alpha.
        nodata=picture.transparent,
        orientation=picture.orientation,
        palette=picture.palette,
    )
