"""The viewer from Python, on a thread of its own."""

import asyncio
import contextlib
import copy
import html
import json
import threading

from tiledseg.browser.requests import Request
from tiledseg.browser.server import Server
from tiledseg.browser.workspace import Start, Workspace
from tiledseg.cohort.names import first_free, strokes_beside
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image, image_with, moved_to, reopened
from tiledseg.json_types import Record
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_VIEWING, Options
from tiledseg.pipeline.execution import staging
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.results.result import Result, labelled_image
from tiledseg.viewer.session import Session
from tiledseg.viewer.tracing import traced


class Viewer:
    """A running viewer. Get one from `view`. In a notebook, it shows as a link.

    Attributes
    ----------
    address : str
        What to open in a browser. It holds the token.
    """

    def __init__(self, start: Start, port: int, folder: TempDir, array: Image | None) -> None:
        self._array = array
        self._start = start
        self._folder = folder
        self._server = Server(Workspace(start), "127.0.0.1", port)
        self.address = f"http://127.0.0.1:{self._server.port}/?token={self._server.token}"
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._server.serve())
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<tiledseg.Viewer at {self.address}>"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.address)}" target="_blank">Open the viewer</a>'

    @property
    def strokes(self) -> Record:
        """What is drawn now, as GeoJSON that `segment` and `train` take."""
        return json.loads(json.dumps(self._session.drawing.sketches["strokes"].document()))

    @property
    def result(self) -> Result:
        """The labels of what is drawn now. It waits for them."""
        result = self._session.solved()
        if self._array is None:
            return result
        # The page works on a copy, or on the store behind an xarray, which lack its coordinates.
        array = reopened(self._array, result.image.options)
        labelled = copy.copy(labelled_image(result))
        labelled.image = moved_to(array, self._start.target, self._folder)
        return Result(labelled.image, result.classes, labelled)

    def close(self) -> None:
        """Stop serving. The strokes stay in their file.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> tiledseg.view(np.eye(64)).close()
        """
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()

    @property
    def _session(self) -> Session:
        if not self._thread.is_alive():
            raise InputError("this viewer is closed; take its strokes and its result before that")
        request = Request({"image": self._start.target})
        opening = self._server.threads["changes"].submit(self._server.workspace.document, request)
        return opening.result().session

    def _serve(self) -> None:
        with contextlib.suppress(asyncio.CancelledError), contextlib.closing(self._loop):
            self._loop.run_until_complete(self._task)


@takes(*FOR_VIEWING)
def view(image: object, strokes: object = None, *, port: int = 0, **options: object) -> Viewer:
    """Start the viewer on an image, and return at once. Only this machine can reach it.

    Parameters
    ----------
    image : path, URL, or numpy, zarr, dask or xarray array
        An array is first copied to a temporary folder.
    strokes : path, mask, parsed GeoJSON or GeoDataFrame, optional
        A path is of GeoJSON to load and keep saving to. By default it lies beside the image, or
        for an array in the current folder, named after its values. Anything else starts a new
        file there, which has a number if the name is taken.
    port : int
        0 takes any free one.

    Returns
    -------
    Viewer

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> viewer = tiledseg.view(np.eye(64), "strokes.geojson")
    >>> viewer.strokes["features"]
    []
    >>> viewer.close()
    """
    given = Options.allowing(FOR_VIEWING, options)
    opened = image_with(image, given)
    given = given.updated(**opened.options.given())
    folder = TempDir()
    if location := opened.location:
        file = strokes_beside(storage.locate(image) if storage.is_path(image) else location)
    else:
        file = storage.locate(f"array-{staging.identity(opened)[:8]}.strokes.geojson")
        location = f"{folder.location}/array.zarr"
        staging.copy_image(opened, location)
        if not opened.times:
            given = given.updated(index=given.index or f"{folder.location}/index")
    if strokes is None and Start(location, options=given).is_folder:
        raise InputError(f"{location} is a folder; give `axes=` to open its slices as one image")

    contents = None
    if storage.is_path(strokes):
        file = storage.locate(strokes)
    elif strokes is not None:
        contents = traced(strokes, opened)
        file = first_free(file, ".strokes.geojson")
    with contextlib.closing(Session(location, file, given)) as session:  # For its refusals too.
        if contents:
            session.drawing.sketches["strokes"].change(contents)
    array = None if storage.is_path(image) else opened
    return Viewer(Start(location, file, None, given), port, folder, array)
