"""The web server. Every request needs the token, and every address in the page is relative."""

import asyncio
import hmac
import json
import logging
import secrets
import socket
import time
import urllib.parse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import TypeVar

from tornado import httpserver, netutil, web

from tiledseg.browser import checks, settings, views
from tiledseg.browser.access import OutsideError
from tiledseg.browser.document import Document
from tiledseg.browser.folder import HAS_PRETRAINED
from tiledseg.browser.requests import MOST_BYTES, Request
from tiledseg.browser.workspace import Workspace
from tiledseg.errors import ChoiceNeededError, InputError, TiledsegError, with_flags
from tiledseg.io import storage
from tiledseg.json_types import Record
from tiledseg.options.groups import Options

USUAL_PORT = 8765

Outcome = TypeVar("Outcome")

_PORTS_TRIED = 50
_WAIT_SECONDS = 20  # Proxies drop a request that is silent for much longer.
_POLL_SECONDS = 0.008
_IDLE_POLL_SECONDS = 0.1
_MOST_AT_ONCE = 200
_DOWNLOAD_BYTES = 2**20
_TABLES = ("cohort.csv", "cohort.html", "cohort.jpg", "review.csv")
_PAGE = resources.files("tiledseg.browser") / "page"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_log = logging.getLogger("tiledseg")


class Server:
    """Listens on `host`, at `port` or else at the first free one from `USUAL_PORT` on."""

    def __init__(self, workspace: Workspace, host: str, port: int | None) -> None:
        self.workspace = workspace
        self.token = secrets.token_urlsafe(24)
        self.requests = 0
        self.acted = asyncio.Event()
        self.threads = {
            "changes": ThreadPoolExecutor(1),
            "tiles": ThreadPoolExecutor(2),
            "labels": ThreadPoolExecutor(2),
        }
        self._sockets = _bind(host, port)
        self.address, self.port, *_ = self._sockets[0].getsockname()
        # Browsers share cookies among the ports of a host, and tunnels lead those to many servers.
        self.cookie = f"tiledseg-{socket.gethostname().split('.')[0]}-{self.port}"

    async def serve(self) -> None:
        """Answer requests until the task is cancelled."""
        shared = {"server": self}
        # A proxy may or may not take its prefix off.
        application = web.Application(
            [
                (r".*/api/act", _Act, shared),
                (r".*/api/(\w+)", _Api, shared),
                (r".*/page/([a-z]+\.(?:js|css|svg))", _Page, shared),
                (r".*", _Page, shared),
            ],
            log_function=lambda handler: None,  # An address may hold the token.
            compress_response=True,
        )
        server = httpserver.HTTPServer(application, max_body_size=MOST_BYTES, body_timeout=60)
        server.add_sockets(self._sockets)
        try:
            await asyncio.Event().wait()
        finally:
            server.stop()
            self.threads["changes"].shutdown()  # A stroke that has arrived is saved.
            self.workspace.close()


def _bind(host: str, port: int | None) -> list[socket.socket]:
    if port is not None and not 0 <= port < 2**16:
        raise InputError(f"`port=` must be from 0 to 65535, not {port}")
    for candidate in range(USUAL_PORT, USUAL_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            return netutil.bind_sockets(candidate, host)
        except OSError as error:
            reason = error.strerror
    raise InputError(f"cannot listen at {host}:{candidate} ({reason}); try `port=0`")


class _Handler(web.RequestHandler):
    """Refuses whoever lacks the token, and any other site; and turns errors into words."""

    def initialize(self, server: Server) -> None:
        self.server = server
        server.requests += 1

    def on_finish(self) -> None:
        self.server.requests -= 1

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        token = self.server.token.encode()
        in_address = hmac.compare_digest(self.get_query_argument("token", "").encode(), token)
        cookie = self.get_cookie(self.server.cookie) or ""
        in_cookie = hmac.compare_digest(cookie.encode(), token)
        # A page on another port of this host counts as the same site, and sends the cookie too.
        is_ours = self.request.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")
        is_visit = self.request.headers.get("Sec-Fetch-Dest") == "document"
        if not (in_address or (in_cookie and (is_ours or (is_visit and isinstance(self, _Page))))):
            self.refuse(403, "Open the address that `tiledseg view` printed, with its token.")
        elif self.server.requests > _MOST_AT_ONCE:
            self.refuse(503, f"Over {_MOST_AT_ONCE} requests are waiting. Close some tabs.")
        elif in_address:
            # Without a path, the browser takes that of the address, with any proxy's prefix.
            self.set_cookie(
                self.server.cookie, self.server.token, path="", httponly=True, samesite="Strict"
            )

    def refuse(self, status: int, text: str, **more: object) -> None:
        self.set_status(status)
        self.finish({"error": text, **more})

    def answer(self, record: Record) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(record, separators=(",", ":"), default=float))

    async def on_thread(self, threads: str, work: Callable[[], Outcome]) -> Outcome:
        return await asyncio.wrap_future(self.server.threads[threads].submit(work))

    def log_exception(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not isinstance(error, TiledsegError | OSError | web.HTTPError):
            _log.error("Unexpected error in the viewer", exc_info=error)

    def write_error(self, status_code: int, **details: object) -> None:
        match details.get("exc_info"):
            case (_, ChoiceNeededError() as error, _):
                self.refuse(409, str(error), needsChoice=True, isFinal=True)
            case (_, OutsideError() as error, _):
                self.refuse(403, with_flags(error), isFinal=True)
            case (_, InputError() as error, _):
                self.refuse(400, str(error), isFinal=True)
            case (_, TiledsegError() | OSError() as error, _):
                self.refuse(500, str(error))
            case (_, web.HTTPError(), _):
                self.refuse(status_code, self._reason, isFinal=True)
            case (_, error, _):
                self.refuse(500, f"Unexpected error: {error!r}", isFinal=True)


class _Page(_Handler):
    def get(self, name: str = "index.html") -> None:
        if name == "index.html" and not self.request.path.endswith("/"):
            # The page's relative addresses need the slash. Starting with a dot, this stays here.
            last = urllib.parse.quote(self.request.path.rpartition("/")[2], safe="%")
            return self.redirect(f"./{last}/?{self.request.query}")
        if not (_PAGE / name).is_file():
            raise web.HTTPError(404)
        self.set_header("Content-Type", f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8")
        self.finish((_PAGE / name).read_bytes())


class _Act(_Handler):
    async def post(self) -> None:
        # No other site can send this type without first asking, and none is ever allowed to.
        if self.request.headers.get("Content-Type") != "application/json":
            raise web.HTTPError(415)
        request = Request.parse(self.request.body)
        try:
            self.answer(await self.on_thread("changes", lambda: self.server.workspace.act(request)))
        finally:
            self.server.acted.set()
            self.server.acted.clear()


class _Api(_Handler):
    """What the page reads. Its arguments are one JSON object, in the address."""

    async def get(self, name: str) -> None:
        request = Request.parse(self.get_query_argument("q", "{}"))
        readers = {
            "start": self._start,
            "state": self._state,
            "folder": self._folder,
            "marks": self._marks,
            "checks": self._checks,
            "objects": self._objects,
            "tile": self._tile,
            "labels": self._labels,
            "thumbnail": self._thumbnail,
            "download": self._download,
        }
        if name not in readers:
            raise web.HTTPError(404)
        await readers[name](request)

    def _document(self, request: Request) -> Document:
        document = self.server.workspace.named(request.text("document"))
        if document is None:
            raise web.HTTPError(410)
        return document

    async def _start(self, request: Request) -> None:
        workspace = self.server.workspace
        start = workspace.start
        declared = Options.declared()
        fields = [
            {
                "name": name,
                "label": declared[name].label,
                "help": declared[name].help,
                "isReading": name in settings.READING,
            }
            for name in (*settings.READING, *settings.CLEAN_UP)
        ]
        place = {"folder" if start.is_folder else "image": start.target}
        facts = {"home": workspace.access.folders[0], "hasPretrained": HAS_PRETRAINED}
        self.answer({"place": place, "fields": fields, **facts})

    async def _changed(self, stamp: Callable[[], str], known: str) -> None:
        """Wait a while for a stamp to be another than the page knows."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while (now := stamp()) == known and time.monotonic() < deadline:
            is_idle = now.endswith("idle")
            acted = asyncio.ensure_future(self.server.acted.wait())
            await asyncio.wait([acted], timeout=_IDLE_POLL_SECONDS if is_idle else _POLL_SECONDS)
            acted.cancel()

    async def _state(self, request: Request) -> None:
        workspace = self.server.workspace
        known = request.text("stamp", "")
        document = await self.on_thread("changes", lambda: workspace.document(request))
        await self._changed(lambda: "" if document.is_closed else document.stamp(), known)
        if document.is_closed:
            document = await self.on_thread("changes", lambda: workspace.document(request))
        self.answer(document.state())

    async def _folder(self, request: Request) -> None:
        path = request.text("folder")
        known = request.text("stamp", "")
        folder = await self.on_thread("changes", lambda: self.server.workspace.folder(path))
        if not known and not folder.work.is_running():
            await self.on_thread("changes", folder.load_study)
        await self._changed(folder.stamp, known)
        stamp = folder.stamp()
        self.answer(await self.on_thread("labels", lambda: folder.state(stamp)))

    async def _marks(self, request: Request) -> None:
        document = self._document(request)
        self.answer(await self.on_thread("labels", lambda: views.marks(document, request)))

    async def _objects(self, request: Request) -> None:
        document = self._document(request)
        self.answer(await self.on_thread("labels", lambda: views.objects(document, request)))

    async def _checks(self, request: Request) -> None:
        document = self._document(request)
        self.answer(await self.on_thread("changes", lambda: checks.points(document)))

    async def _tile(self, request: Request) -> None:
        document = self._document(request)
        picture = await self.on_thread("tiles", lambda: views.tile(document, request))
        self.set_header("Cache-Control", "private, max-age=86400")  # It names the document.
        self._send_picture(picture)

    async def _labels(self, request: Request) -> None:
        document = self._document(request)
        document.session.screen.look_at(viewport := views.viewport(document, request))
        document.stamp()
        self.set_header("Labels-Version", document.labels_version)
        shown = document.shown
        is_exact = shown.pyramid is None or shown.pyramid.is_exact(viewport)
        self.set_header("Labels-Exact", int(is_exact))
        self._send_picture(
            await self.on_thread("labels", lambda: views.labels(shown, viewport, request))
        )

    async def _thumbnail(self, request: Request) -> None:
        workspace = self.server.workspace
        picture = await self.on_thread("tiles", lambda: workspace.thumbnail(request))
        self.set_header("Cache-Control", "private, max-age=600")
        self._send_picture(picture)

    async def _download(self, request: Request) -> None:
        if named := request.text("folder", ""):
            folder = await self.on_thread("changes", lambda: self.server.workspace.folder(named))
            study = folder.study
            offered = [storage.join(study.folder, name) for name in _TABLES] if study else []
        else:
            exported = self._document(request).exported
            offered = exported.paths if exported else []
        path = request.choice("path", offered)
        name = urllib.parse.quote(storage.split(path)[1], safe="")
        with storage.open_binary(self.server.workspace.access.checked(path)) as file:
            self.set_header("Content-Type", "application/octet-stream")
            self.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{name}")
            while content := await self.on_thread("tiles", lambda: file.read(_DOWNLOAD_BYTES)):
                self.write(content)
                await self.flush()

    def _send_picture(self, picture: bytes | None) -> None:
        if picture is None:
            self.set_status(204)
        else:
            self.set_header("Content-Type", "image/png" if picture[1:4] == b"PNG" else "image/jpeg")
            self.write(picture)
