"""All that one server has open, and what a request from the page does to it."""

import collections
from dataclasses import dataclass, field

from tiledseg.browser import actions, checks, pictures, settings
from tiledseg.browser.access import Access
from tiledseg.browser.document import Document
from tiledseg.browser.folder import Folder
from tiledseg.browser.requests import Request
from tiledseg.cohort.names import beside_strokes, strokes_beside
from tiledseg.cohort.recipes import training_of
from tiledseg.cohort.records import applying_of
from tiledseg.cohort.study import VERDICTS, Study
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.io import storage
from tiledseg.io.image import image_with
from tiledseg.json_types import Record
from tiledseg.options.groups import ImageOptions, Options
from tiledseg.viewer.drawing import Drawing
from tiledseg.viewer.picture import ImagePyramid
from tiledseg.viewer.session import Session

_MOST_DOCUMENTS = 3
_REMEMBERED_REQUESTS = 10_000


@dataclass(frozen=True)
class Start:
    """The command's arguments. `target` is an image or a folder."""

    target: str
    scribbles: str | None = None
    model: str | None = None
    options: Options = field(default_factory=Options)

    @property
    def is_folder(self) -> bool:
        """Whether the page starts with a list. With `axes`, a folder is one image of slices."""
        names_an_image = self.scribbles or self.options.index or self.options.axes
        is_local = not storage.is_remote(self.target)
        return is_local and storage.is_plain_folder(self.target) and not names_an_image

    def access(self) -> Access:
        """Return the folders of the image and its strokes, and what a cohort was made of."""
        if not self.is_folder:
            strokes = self.scribbles or strokes_beside(self.target)
            folders = [storage.split(path)[0] for path in (strokes, self.target)]
            local = [folder for folder in folders if not storage.is_remote(folder)]
            return Access(local or [storage.locate(".")], [self.target])
        if not applying_of(self.target):
            return Access([self.target])
        study = Study(self.target)
        pairs = (training_of(study.model) or {}).get("pairs", [])
        images = [*dict(study.images), *(image for image, _ in pairs)]
        return Access([self.target, storage.split(study.model)[0]], images)


class Workspace:
    """The open images and folders. All that changes them runs on one thread, in order."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.access = start.access()
        self._documents: collections.OrderedDict[str, Document] = collections.OrderedDict()
        self._folders: dict[str, Folder] = {}
        self._answers: collections.OrderedDict[str, Record] = collections.OrderedDict()

    def close(self) -> None:
        """Stop all work."""
        for document in self._documents.values():
            document.close()
        for folder in self._folders.values():
            folder.work.close()

    def folder(self, path: str) -> Folder:
        """Return a folder, which stays open."""
        location = self.access.checked(path)
        if location not in self._folders:
            self._folders[location] = Folder(location, self.access, self._given(location))
        return self._folders[location]

    def named(self, name: str) -> Document | None:
        """Return an open image by its `Document.name`. Any thread may ask."""
        return next((one for one in list(self._documents.values()) if one.name == name), None)

    def document(self, request: Request) -> Document:
        """Return the image that a request names, as it is open, or else as the request has it."""
        location = self.access.checked(request.text("image"))
        document = self._documents.get(location)
        folder = self._folder_of(request)
        is_outdated = document and document.study and folder and document.study is not folder.study
        if document is None or is_outdated:
            return self._open(location, request)
        self._documents.move_to_end(location)
        return document

    def thumbnail(self, request: Request) -> bytes | None:
        """Return a small picture of an image, if it can have one yet."""
        path = request.text("image")
        try:
            return pictures.thumbnail(self._picture(path, request))
        except ChoiceNeededError as error:
            if error.series and (folder := self._folder_of(request)):
                folder.look_into(self.access.checked(path))
            return None

    def _picture(self, path: str, request: Request) -> ImagePyramid:
        """Return an image's pyramid, without opening it for drawing."""
        location = self.access.checked(path)
        options = self._options(location, request)
        return ImagePyramid(image_with(location, options.only(ImageOptions)))

    def act(self, request: Request) -> Record:
        """Do what a request asks. One that is sent again, as after a lost answer, is done once."""
        name = request.text("id")
        if name not in self._answers:
            self._answers[name] = self._act(request.text("action"), request)
            if len(self._answers) > _REMEMBERED_REQUESTS:
                self._answers.popitem(last=False)
        return self._answers[name]

    def _act(self, action: str, request: Request) -> Record:
        if action in ("train", "update", "stop", "judge"):
            return self._act_on_folder(action, request)
        if action == "open":
            return self._switch(request)
        if action == "set":
            return self._set(request) if request.text("image", "") else self._set_folder(request)
        document = self.document(request)
        if action in actions.ON_DRAWING:
            if action == "rename" and document.folder:
                document.session.drawing.offer(document.folder.classes())
            outcome = actions.change_drawing(document, actions.ON_DRAWING[action], request)
            if action in ("rename", "recolour") and request.values["kind"] != "regions":
                self._change_everywhere(document, request)
            return outcome
        if action == "export":
            return actions.export(document, request, self.access)
        if action in checks.ACTIONS:
            checks.ACTIONS[action](document, request)
            return document.mark_change()
        action = request.choice("action", actions.ON_SESSION)
        actions.ON_SESSION[action](document, request)
        return {} if action == "remember" else document.mark_change()

    def _act_on_folder(self, action: str, request: Request) -> Record:
        folder = self.folder(request.text("folder"))
        if action == "train":
            folder.train()
        elif action == "update":
            folder.update()
        elif action == "stop":
            folder.work.supersede("cancel")
        elif folder.study:
            image = request.choice("image", dict(folder.study.images))
            folder.study.judge(image, request.choice("verdict", [*VERDICTS, None]))
            folder.reports.version += 1
            if folder.is_outdated():  # What was judged must be what the results hold.
                folder.update()
        return {}

    def _is_named(self, location: str) -> bool:
        """Return whether the command's arguments hold for an image. An index is of just one."""
        return self.start.is_folder or location == self.start.target

    def _given(self, location: str) -> Options:
        return self.start.options if self._is_named(location) else Options()

    def _folder_of(self, request: Request) -> Folder | None:
        path = request.text("folder", "")
        return self.folder(path) if path else None

    def _study_of(self, location: str, request: Request) -> Study | None:
        folder = self._folder_of(request)
        study = folder.study if folder and request.switch("isReview") else None
        return study if study and location in dict(study.images) else None

    def _switch(self, request: Request) -> Record:
        """Open an image, again if it is open for review and is now wanted plain, or the reverse."""
        location = self.access.checked(request.text("image"))
        document = self._documents.get(location)
        if document is None or (document.folder, document.study) != (
            self._folder_of(request),
            self._study_of(location, request),
        ):
            self._open(location, request)
        return {}

    def _open(self, location: str, request: Request, options: Options | None = None) -> Document:
        old = self._documents.get(location)
        if old and old.session.is_running("export"):
            raise InputError("this image is being exported; wait for that, or cancel it")
        strokes = self._strokes_of(location)
        folder = self._folder_of(request)
        study = self._study_of(location, request)
        if study:
            next_round = folder.next_round if folder and training_of(study.model) else None
            session = Session.reviewing(study, location, next_round)
        else:
            model = self.start.model if self._is_named(location) else None
            options = options or self._options(location, request)
            if model:
                options = self._given(location)
            elif folder:
                options = options.updated(adapt=None)  # It is for the study's model.
            session = Session(location, strokes, options, model)
        if folder:
            session.drawing.offer(folder.classes())
        document = Document(session, folder, study)
        if old:
            old.close()
        self._documents[location] = document
        self._documents.move_to_end(location)
        self._close_the_oldest()
        session.start()
        return document

    def _strokes_of(self, location: str) -> str:
        """Return where an image's strokes go, unless a file there links to another place."""
        if location == self.start.target and self.start.scribbles:
            return self.start.scribbles
        strokes = strokes_beside(location)
        if self.access.allows(storage.split(strokes)[0]):
            kinds = ("edits", "regions", "outlines", "checks")
            for path in (strokes, *(beside_strokes(strokes, kind) for kind in kinds)):
                self.access.checked(path)
        return strokes

    def _close_the_oldest(self) -> None:
        for location, document in list(self._documents.items())[:-_MOST_DOCUMENTS]:
            if not document.session.is_running("export"):
                self._documents.pop(location).close()

    def _set(self, request: Request) -> Record:
        """Change some options. Those of reading and the features need a new session."""
        location = self.access.checked(request.text("image"))
        folder = self._folder_of(request)
        document = self._documents.get(location)
        if document and document.study:
            raise InputError("an image under review is shown as its cohort was labelled")
        old = document.session.options if document else self._options(location, request)
        new = settings.with_texts(old, request.part("options"))
        reading = ("features", *settings.READING)
        changed = {name for name in reading if getattr(old, name) != getattr(new, name)}
        if document is None or changed:
            keeps_index = changed <= {"spacing"}
            self._open(location, request, new if keeps_index else new.updated(index=None))
        elif new != old:
            document.session.options = new
            document.solve()
        if folder:
            self._set_folder(request, spared=location)
        else:
            settings.save_settings(self._strokes_of(location), {"options": settings.texts_of(new)})
        return self._documents[location].mark_change()

    def _set_folder(self, request: Request, spared: str | None = None) -> Record:
        """Change some options for a whole study. Its open images are opened again when needed."""
        folder = self.folder(request.text("folder"))
        options = settings.with_texts(folder.options, request.part("options"))
        settings.save_settings(folder.settings_key, {"options": settings.texts_of(options)})
        folder.reports.version += 1
        for location, document in list(self._documents.items()):
            is_affected = document.folder is folder and location != spared
            if is_affected and not document.session.is_running("export"):
                self._documents.pop(location).close()
        return {}

    def _options(self, location: str, request: Request) -> Options:
        """Return those of an image's study, or else those that it had last time."""
        if folder := self._folder_of(request):
            return folder.options
        return settings.remembered(self._strokes_of(location), self._given(location))

    def _change_everywhere(self, origin: Document, request: Request) -> None:
        """Rename or recolour a class in the other images of a study too."""
        folder = origin.folder
        name = request.text("name")
        action = request.text("action")
        for image in folder.with_class(name) if folder else ():
            if image == origin.session.name:
                continue
            if document := self._documents.get(image):
                actions.change_drawing(document, actions.ON_DRAWING[action], request)
                continue
            drawing = Drawing(self._strokes_of(image), self._picture(image, request).image)
            if action == "rename":
                drawing.rename("strokes", name, request.text("to"))
            else:
                drawing.recolour("strokes", name, request.colour("colour"))
