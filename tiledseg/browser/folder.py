"""A folder of images as a study: one list of classes, training, applying and review."""

import dataclasses
import importlib.util
import os
import re
from collections.abc import Callable

from tiledseg.browser import settings
from tiledseg.browser.access import Access
from tiledseg.browser.reports import Reports
from tiledseg.browser.series import SeriesFinder
from tiledseg.classes import Colour, as_hex
from tiledseg.cohort.names import beside_strokes, strokes_beside
from tiledseg.cohort.records import applying_of, as_json, state_path
from tiledseg.cohort.rounds import Labelling, Round, next_version
from tiledseg.cohort.study import Study
from tiledseg.cohort.upgrade import upgrade
from tiledseg.errors import InputError, TiledsegError, with_flags
from tiledseg.io import storage
from tiledseg.jobs.input_spec import unfixed
from tiledseg.json_types import Record
from tiledseg.options.groups import (
    ExposureOptions,
    ImageOptions,
    IndexOptions,
    Options,
    ResultOptions,
)
from tiledseg.viewer.checking import SAMPLE_SIZE, Checking
from tiledseg.viewer.sketch import Listing, listing_of
from tiledseg.viewer.work import Report, Work

RESULTS = "tiledseg-results"
MODEL = "tiledseg-model.tsmodel"
HAS_PRETRAINED = all(map(importlib.util.find_spec, ("torch", "transformers")))

_KINDS = ("edits", "regions")
_MOST_ENTRIES = 20_000
_IMAGE = re.compile(
    r"\.(tiff?|btf|zarr|png|jpe?g|jp2|svs|ndpi|mrxs|scn|bif|vms|qptiff|dcm|czi|nd2|lif|lsm|ims"
    r"|mrc|rec|nii|nii\.gz|h5|hdf5|nc|npy|vrt|img)$",
    re.IGNORECASE,
)
_OUR_OWN = re.compile(rf"-labels(-objects)?\.|\.(tsindex|tsmodel|draft|lock)$|^\.|^{RESULTS}$")


class Folder:
    """A plain folder, whose results lie in `RESULTS`; or a cohort's folder, with just its images.

    `given` are the command's options, which hold for all of its images.
    """

    def __init__(self, location: str, access: Access, given: Options) -> None:
        if not storage.is_plain_folder(location):
            raise InputError(f"{location} is not a folder")
        self.location = location
        self.settings_key = storage.join(location, MODEL)
        self.work = Work()
        self.reports = Reports()
        self.study: Study | None = None
        self._access = access
        self._given = given
        self._is_cohort = bool(applying_of(location))
        self._results = location if self._is_cohort else storage.join(location, RESULTS)
        self.checking = Checking(storage.join(self._results, "checks.geojson"))
        self._commands = ""
        self._listings: dict[str, tuple[str, Listing]] = {}
        self._series = SeriesFinder()
        self.load_study()

    def load_study(self) -> None:
        """Read the results as they are now, which another program may have written."""
        try:
            upgrade(self._access.checked(self._results))
            if recipe := applying_of(self._results):
                self._access.checked(recipe["model"])
                self._take_up(Study(self._results))
        except TiledsegError as error:
            self.reports.failures["export"] = with_flags(error)

    def images(self) -> list[str]:
        """Return the images, by name."""
        if self._is_cohort:
            found = sorted(dict(self.study.images)) if self.study else []
        else:
            entries = list(filter(self._access.allows, self._entries()))
            self._series.take_hints([*entries, *(self.study.rows if self.study else ())])
            files = [path for path in entries if _IMAGE.search(path)]
            found = self._series.images_in(files, self.options)
        return list(filter(self._access.allows, found))

    def look_into(self, file: str) -> None:
        """List a file's series in its place from now on."""
        self._series.suspect(file)
        self.reports.version += 1

    def classes(self) -> dict[str, Colour]:
        """Return the classes of all its images, each with the colour that it has in the first."""
        colours: dict[str, Colour] = {}
        for image in self.images():
            for name, colour in self._listing(image).colours.items():
                colours.setdefault(name, colour)
        return colours

    def with_class(self, name: str) -> list[str]:
        """Return the images that list a class."""
        return [image for image in self.images() if name in self._listing(image).colours]

    def stamp(self) -> str:
        """Take in the work's events, and return a text that changes whenever its progress does."""
        is_running = self.work.is_running()
        while not self.work.events.empty():
            event = self.work.events.get()
            self.reports.take(event)
            if isinstance(event, Study):
                self._take_up(event)
        return f"{id(self)}-{self.reports.version}-{'running' if is_running else 'idle'}"

    def state(self, stamp: str) -> Record:
        """Return all that the page shows. Images under review come from the least trusted on."""
        study = self.study
        errors = dict(study.images) if study else {}
        verdicts = study.verdicts() if study else {}
        images = [
            {
                "path": image,
                "name": storage.split(image)[1],
                "drawn": sorted(self._listing(image).drawn),
                "error": errors.get(image),
                "verdict": verdicts.get(image),
                "shares": _shares(study.rows.get(image, [])) if study else [],
            }
            for image in sorted(self.images(), key=lambda image: -errors.get(image, -1))
        ]
        parent, name = storage.split(self.location)
        entries = [] if self._is_cohort else self._entries()
        folders = [path for path in entries if not _IMAGE.search(path) and storage.is_folder(path)]
        return {
            "stamp": stamp,
            "isRunning": stamp.endswith("running"),
            **self.reports.record,
            "path": self.location,
            "name": name,
            "parent": parent if self._access.allows(parent) and name else None,
            "folders": [path for path in folders if self._access.allows(path)],
            "outside": [
                storage.split(path)[1] for path in entries if not self._access.allows(path)
            ],
            "images": images,
            "classes": [{"name": n, "colour": as_hex(c)} for n, c in self.classes().items()],
            "model": study.model if study else None,
            "results": self._results,
            "commands": self._commands,
            "isCohort": self._is_cohort,
            "isOutdated": self.is_outdated(),
            "options": settings.texts_of(self.options),
        }

    @property
    def options(self) -> Options:
        """How all of its images are read and cleaned."""
        return settings.remembered(self.settings_key, self._given)

    def next_round(self) -> Round:
        """Return how to train on the images that have strokes now, and to label all."""
        if self._is_cohort and self.study:
            again = self.study.next_round()
            labelling = dataclasses.replace(again.labelling, options=self._applying())
            return dataclasses.replace(again, labelling=labelling)
        drawn = [image for image in self.images() if self._listing(image).drawn]
        if len({name for image in drawn for name in self._listing(image).drawn}) < 2:
            raise InputError("open an image or a few, and draw strokes of at least two classes")
        pairs = [[image, strokes_beside(image)] for image in drawn]
        training = self.options.only(ImageOptions, IndexOptions, ExposureOptions).given()
        model = next_version(storage.join(self.location, MODEL))
        labelling = Labelling(model, self.images(), self._results, self._applying())
        return Round(pairs, training, labelling)

    def train(self) -> None:
        """Start the next round."""
        if self.work.is_running():
            raise InputError("this folder is being labelled already")
        again = self.next_round()
        images = [image for image, _ in again.pairs]
        for path in (again.labelling.model, again.labelling.folder, *images):
            self._access.checked(path)
        self._commands = again.commands()
        self._start(lambda report: Study.after(again, report))

    def update(self, outputs: Record | None = None) -> None:
        """Start to bring all that has changed into the results, with the model as it is."""
        if study := self.study:
            applying = self._applying() | (outputs or {})
            labelling = Labelling(study.model, self.images(), study.folder, applying)
            self._commands = labelling.command()
            self._start(lambda report: Study.after(labelling, report))

    def sample(self) -> None:
        """Start to draw new check points over all images, and keep any old ones aside."""
        if self.work.is_running():
            raise InputError("this folder is being labelled; wait for that, or cancel it")
        self._access.checked(self.checking.location)
        self.checking.set_aside()
        self.update({"sample": self.checking.location, "sample_size": SAMPLE_SIZE})

    def is_outdated(self) -> bool:
        """Return whether images, drawings, checks or settings are newer than the results."""
        if self.study and self.study.has_replaced_images:
            return True
        if self.study is None or storage.is_remote(self._results):
            return False
        drawn = [file for kind in _KINDS for file in self._files_of(kind) if os.path.exists(file)]
        drawn += [self.checking.location] if self.checking.has_answers else []
        written = os.path.getmtime(state_path(self._results, "applying.json"))
        if any(self.study.is_copy or os.path.getmtime(file) > written for file in drawn):
            return True
        wanted = self.options.only(ResultOptions, ImageOptions, ExposureOptions).given()
        names = ("spacing", "adapt", *settings.CLEAN_UP)
        applied = self.study.options
        return not self._is_cohort and any(as_json(wanted.get(n)) != applied.get(n) for n in names)

    def _take_up(self, study: Study) -> None:
        """Keep a study that has not changed, so that its open images need not be opened again."""
        if not self.study or vars(study) != vars(self.study):
            self.study = study

    def _start(self, work: Callable[[Report], Study]) -> None:
        self.work.submit("export", lambda report: report(work(report)))
        self.reports.clear("export")

    def _files_of(self, kind: str) -> list[str]:
        return [beside_strokes(strokes_beside(image), kind) for image in self.images()]

    def _applying(self) -> Record:
        applying = self.study.applying() if self._is_cohort and self.study else self._as_set()
        if self.checking.has_answers:
            applying["checks"] = self.checking.location
        elif applying.get("checks") == self.checking.location:
            del applying["checks"]
        return applying

    def _as_set(self) -> Record:
        """Return the options of `apply` that the page's fields and the drawings make."""
        options = self.options.only(ImageOptions, ResultOptions, ExposureOptions)
        applying = unfixed(options).given()
        for kind in _KINDS:
            files = self._files_of(kind)
            found = filter(storage.exists, files)
            having = [file for file in found if listing_of(file, kind == "regions").drawn]
            if having and kind == "regions" and len(having) < len(files):
                raise InputError(
                    f"{len(having)} of the {len(files)} images have regions; draw them on all, or "
                    "on none"
                )
            if having:
                applying[kind] = storage.split(having[0])[0]
        return applying

    def _entries(self) -> list[str]:
        names = storage.names_in(self.location)
        if len(names) > _MOST_ENTRIES:
            raise InputError(
                f"{self.location} has over {_MOST_ENTRIES:,} entries; name one image instead"
            )
        wanted = (name for name in sorted(names) if not _OUR_OWN.search(name))
        return [storage.join(self.location, name) for name in wanted]

    def _listing(self, image: str) -> Listing:
        """Read an image's strokes again only if they have been written since."""
        strokes = strokes_beside(image)
        if not storage.exists(strokes):
            return Listing({}, frozenset())
        stamp = storage.stamp(strokes)
        if self._listings.get(image, ("",))[0] != stamp:
            self._listings[image] = stamp, listing_of(strokes)
        return self._listings[image][1]


def _shares(rows: list[Record]) -> list[Record]:
    """Return the classes' percentages, unless there are several of each, by region or by frame."""
    if len({row["name"] for row in rows}) < len(rows):
        return []
    counted = (row for row in rows if row["percent"] is not None)
    return [{"name": row["name"], "percent": row["percent"]} for row in counted]
