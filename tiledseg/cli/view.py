"""``tiledseg view``."""

import os
from argparse import Namespace

from tiledseg.cli.arguments import image_options
from tiledseg.io.extras import require
from tiledseg.napari.session import Session
from tiledseg.pipeline import allocator
from tiledseg.pipeline.building import check_delta


def run(arguments: Namespace) -> None:
    """Check the input, and then open napari on it."""
    check_delta(arguments.delta)
    options = image_options(arguments)
    session = Session(
        arguments.image, arguments.scribbles, arguments.index, arguments.delta, options
    )
    allocator.keep_freed_memory()
    os.environ["NAPARI_ASYNC"] = "1"  # From here, it stays out of the user's saved settings.
    napari = require("napari", "napari", "tiledseg view")
    window = require("tiledseg.napari.widget", "napari", "tiledseg view").show(session)
    try:
        napari.run()
    finally:
        window.session.close()
