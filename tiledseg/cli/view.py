"""``tiledseg view``."""

import os
import sys
from argparse import Namespace
from typing import Any

from tiledseg.cli.arguments import image_options
from tiledseg.cohort.recipes import applying_of
from tiledseg.cohort.study import Study
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.pipeline import allocator
from tiledseg.viewer.session import Session, asks_for_option

_DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def run(arguments: Namespace) -> None:
    """Check the input, and then open napari on it."""
    names = ("scribbles", "index", "model", "delta", "stride", "features", "adapt")
    given: Any = {name: getattr(arguments, name) for name in names} | {
        "options": image_options(arguments)
    }
    study = None
    if arguments.image and applying_of(storage.locate(arguments.image)):
        if unused := [name for name in names if given[name] is not None] + [*given["options"]]:
            raise InputError(f"a cohort is shown as it was labelled; leave out `{unused[0]}=`")
        study = Study(arguments.image)
    elif arguments.image:
        try:
            Session(arguments.image, **given).close()
        except InputError as error:
            if not asks_for_option(error):  # The window asks for those.
                raise
    os.environ["NAPARI_ASYNC"] = "1"  # From here, it stays out of the user's saved settings.
    napari = require("napari", "napari", "tiledseg view")
    # Qt would abort the process, and blame a missing library.
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAYS)):
        raise InputError(
            "there is no display for a window; run `tiledseg index` here, and view the index on "
            "a desktop with --index"
        )
    allocator.keep_freed_memory()
    window = require("tiledseg.napari.widget", "napari", "tiledseg view").show()
    if study:
        window.open_study(study)
    elif arguments.image:
        window.open_image(arguments.image, **given)
    try:
        napari.run()
    finally:
        if window.overlay:
            window.session.close()
