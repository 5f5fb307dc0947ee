"""``tiledseg view``."""

import os
import sys
from argparse import Namespace

from tiledseg.cli.arguments import image_options, settings_for_index
from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.napari.session import Session
from tiledseg.pipeline import allocator

_DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def run(arguments: Namespace) -> None:
    """Check the input, and then open napari on it."""
    settings = settings_for_index(arguments)
    options = image_options(arguments)
    session = Session(
        arguments.image,
        arguments.scribbles,
        arguments.index,
        settings["delta"],
        options,
        arguments.stride,
    )
    os.environ["NAPARI_ASYNC"] = "1"  # From here, it stays out of the user's saved settings.
    napari = require("napari", "napari", "tiledseg view")
    # Qt would abort the process, and blame a missing library.
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAYS)):
        raise InputError(
            "there is no display for a window; run `tiledseg index` here, and view the index on "
            "a desktop with --index"
        )
    allocator.keep_freed_memory()
    window = require("tiledseg.napari.widget", "napari", "tiledseg view").show(session)
    try:
        napari.run()
    finally:
        window.session.close()
