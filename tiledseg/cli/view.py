"""``tiledseg view``."""

import asyncio
import contextlib
import getpass
import ipaddress
import os
import socket
import sys
import tempfile
import webbrowser
from argparse import Namespace
from pathlib import Path

from tiledseg.browser.server import Server
from tiledseg.browser.workspace import Start, Workspace
from tiledseg.cohort.records import applying_of
from tiledseg.cohort.study import Study
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.io import storage
from tiledseg.io.extras import require
from tiledseg.jobs.model_file import read_model
from tiledseg.options.groups import Options
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.viewer.session import Session

_DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY")


def run(arguments: Namespace) -> None:
    """Check the input, and then serve it to a browser, or open napari on it."""
    start = Start(
        storage.locate(arguments.image or "."),
        storage.locate(arguments.scribbles) if arguments.scribbles else None,
        storage.locate(arguments.model) if arguments.model else None,
        Options.among(vars(arguments)),
    )
    files = {"scribbles": start.scribbles, "model": start.model}
    is_cohort = bool(applying_of(start.target))
    if is_cohort:
        unused = [*start.options.given(), *(name for name, path in files.items() if path)]
        if unused:
            raise InputError(f"a cohort is shown as it was labelled; leave out `{unused[0]}=`")
    elif arguments.image and (arguments.napari or not start.is_folder):
        with contextlib.suppress(ChoiceNeededError):  # The viewer asks for those.
            Session(start.target, options=start.options, **files).close()
    elif start.model:
        read_model(start.model, features=start.options.features)
    with scheduler(arguments.scheduler, arguments.workers):
        if arguments.napari:
            _in_napari(start, is_cohort, has_image=bool(arguments.image))
        else:
            _in_a_browser(start, arguments)


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, _DISPLAYS))


def _in_a_browser(start: Start, arguments: Namespace) -> None:
    server = Server(Workspace(start), arguments.host, arguments.port)
    is_private = ipaddress.ip_address(server.address).is_loopback
    host = arguments.host if is_private else socket.gethostname()
    host = f"[{host}]" if ":" in host else host
    address = f"http://{host}:{server.port}/?token={server.token}"
    _say(f"tiledseg is at {address}")
    if not is_private:
        _say("Other machines can reach it. The token guards it, but nothing is encrypted.")
    with tempfile.TemporaryDirectory() as private:
        if _has_display() and not arguments.no_browser:
            # Other users can read a command's arguments, so the token goes by way of a file.
            page = Path(private, "open.html")
            page.write_text(f'<meta http-equiv="refresh" content="0;url={address}">')
            webbrowser.open(page.as_uri())
        elif is_private:
            tunnel = f"ssh -N -L {server.port}:{host}:{server.port} {getpass.getuser()}@"
            _say(f"From another machine, first run: {tunnel}{socket.gethostname()}")
        _say("Everything that you draw is saved at once. Stop with Ctrl+C.")
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(server.serve())


def _say(text: str) -> None:
    print(text, flush=True)


def _in_napari(start: Start, is_cohort: bool, has_image: bool) -> None:
    study = Study(start.target) if is_cohort else None
    os.environ["NAPARI_ASYNC"] = "1"  # From here, it stays out of the user's saved settings.
    napari = require("napari", "napari", "tiledseg view --napari")
    # Qt would abort the process, and blame a missing library.
    if not (_has_display() or os.environ.get("QT_QPA_PLATFORM")):
        raise InputError("there is no display for a window; leave out --napari to use a browser")
    window = require("tiledseg.napari.widget", "napari", "tiledseg view --napari").show()
    if study:
        window.opening.open_study(study)
    elif has_image:
        window.opening.open_image(start.target, start.options, start.scribbles, start.model)
    try:
        napari.run()
    finally:
        if window.is_open:
            window.session.close()
