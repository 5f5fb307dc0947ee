"""A cohort's `regions` and `edits`, which may be folders with a file for each image."""

from collections.abc import Sequence

from tiledseg.cohort.names import companion, orphans, stem_of
from tiledseg.drawn.edits import is_file_list
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.options.declare import Unchecked
from tiledseg.options.groups import Options


def options_of(image: str, options: Options) -> Options:
    """Return a cohort's options with one image's files in place of any folders."""
    if options.outlines is not None:
        raise InputError(
            "outlines are of one image; give them to `train`, and the model keeps them"
        )
    if folder := _as_folder(options.regions):
        regions = companion(image, folder, "regions")
        if regions is None:
            raise InputError(f"{options.regions} has no regions named after {stem_of(image)}")
        options = options.updated(regions=regions)
    sources = _edit_sources(options)
    if any(map(_as_folder, sources)):
        edits = []
        for source in sources:
            folder = _as_folder(source)
            edits.append(companion(image, folder, "edits") if folder else source)
        options = options.updated(edits=list(filter(None, edits)) or None)
    return options


def unused_edits(images: Sequence[str], options: Options) -> list[str]:
    """Return the files in folders of edits that belong to none of these images."""
    folders = filter(None, map(_as_folder, _edit_sources(options)))
    return [name for folder in folders for name in orphans(images, folder, "edits")]


def with_locations(options: Options) -> Options | None:
    """Return the options with full paths for regions, edits and checks; None if any is no file."""
    checks = options.checks.location if isinstance(options.checks, CheckFile) else None
    regions = _as_location(options.regions)
    edits = [_as_location(source) for source in _edit_sources(options)]
    if None in edits or (regions is None and options.regions is not None):
        return None
    if checks is None and options.checks is not None:
        return None
    return options.updated(regions=regions, edits=edits or None, checks=checks)


def _edit_sources(options: Options) -> list[object]:
    if options.edits is None:
        return []
    if isinstance(options.edits, Sequence) and is_file_list(options.edits):
        return list(options.edits)
    return [options.edits]


def _as_location(given: Unchecked) -> str | None:
    return storage.locate(given) if storage.is_path(given) else None


def _as_folder(given: object) -> str | None:
    location = _as_location(given)
    return location if location and storage.is_plain_folder(location) else None
