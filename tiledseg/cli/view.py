"""``tiledseg view``."""

import contextlib
import os
import sys
from argparse import Namespace

from tiledseg.cohort.records import applying_of
from tiledseg.cohort.study import Study
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.options.groups import Options
from tiledseg.pipeline import allocator
from tiledseg.viewer.session import Session

_DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def run(arguments: Namespace) -> None:
    """Check the input, and then open napari on it."""
    options = Options.among(vars(arguments))
    files = {"scribbles": arguments.scribbles, "model": arguments.model}
    study = None
    if arguments.image and applying_of(storage.locate(arguments.image)):
        unused = [*options.given(), *(name for name, path in files.items() if path)]
        if unused:
            raise InputError(f"a cohort is shown as it was labelled; leave out `{unused[0]}=`")
        study = Study(arguments.image)
    elif arguments.image:
        with contextlib.suppress(ChoiceNeededError):  # The window asks for those.
            Session(arguments.image, options=options, **files).close()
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
        window.opening.open_study(study)
    elif arguments.image:
        window.opening.open_image(arguments.image, options, **files)
    try:
        napari.run()
    finally:
        if window.is_open:
            window.session.close()
