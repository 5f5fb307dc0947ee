"""The viewer from Python, on a thread of its own."""

import asyncio
import contextlib
import html
import json
import threading

from tiledseg.browser.requests import Request
from tiledseg.browser.server import Server
from tiledseg.browser.workspace import Start, Workspace
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import image_with
from tiledseg.json_types import Record
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_VIEWING, Options
from tiledseg.pipeline.execution import staging
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.results.result import Result
from tiledseg.viewer.session import Session


class Viewer:
    """A running viewer. Get one from `view`. In a notebook, it shows as a link.

    Attributes
    ----------
    address : str
        What to open in a browser. It holds the token.
    """

    def __init__(self, start: Start, port: int, folder: TempDir) -> None:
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
        return self._session.solved()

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
def view(
    image: object, strokes: storage.PathLike | None = None, *, port: int = 0, **options: object
) -> Viewer:
    """Start the viewer on an image, and return at once. Only this machine can reach it.

    Parameters
    ----------
    image : path, URL, or numpy, zarr, dask or xarray array
        An array is first copied to a temporary folder.
    strokes : path, optional
        GeoJSON to load and keep saving to. By default it lies beside the image, or for an array
        in the current folder, named after its values.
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
    if not (strokes is None or storage.is_path(strokes)):
        raise InputError("the viewer keeps saving its strokes, so give the path of a GeoJSON file")
    opened = image_with(image, given)
    given = given.updated(**opened.options.given())
    location = opened.location
    folder = TempDir()
    if location is None:
        strokes = strokes or f"array-{staging.identity(opened)[:8]}.strokes.geojson"
        location = f"{folder.location}/array.zarr"
        staging.copy_image(opened, location)
        if not opened.times:
            given = given.updated(index=given.index or f"{folder.location}/index")
    start = Start(location, storage.locate(strokes) if strokes else None, None, given)
    if start.is_folder:
        raise InputError(f"{location} is a folder; give `axes=` to open its slices as one image")
    Session(start.target, start.scribbles, given).close()  # For its refusals.
    return Viewer(start, port, folder)
