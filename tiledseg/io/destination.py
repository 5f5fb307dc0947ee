"""An output's place: refused if it is taken, and filled only once the output is complete."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tiledseg.errors import InputError
from tiledseg.io import storage, transfer
from tiledseg.io.locking import locked, require_held
from tiledseg.io.outputs import ome_zarr
from tiledseg.io.source_handle import close_files

_PLACED = "placed.json"


@dataclass(frozen=True)
class Destination:
    """An output's location, and the staging folder beside it."""

    location: str

    @property
    def staging_folder(self) -> str:
        """The folder that holds the draft, and whatever lets an interrupted run resume."""
        folder, name = storage.split(self.location)
        return storage.join(folder, f".{name}.tiledseg-partial")

    @property
    def draft(self) -> str:
        """Where the output is written first."""
        return f"{self.staging_folder}/draft"

    def check(self, overwrite: bool, inputs: Sequence[str]) -> None:
        """Refuse a location that is, holds or lies in an input, or is otherwise taken."""
        refuse_overlap(self.location, inputs)
        storage.require_writable(self.location)
        if not storage.exists(self.location) or self._is_from_interrupted_run():
            return
        if storage.is_folder(self.location) and not ome_zarr.is_own(self.location):
            raise InputError(
                f"{self.location} is a folder with files that tiledseg did not write, "
                "so it is never replaced; choose another name"
            )
        if not overwrite:
            raise InputError(
                f"{self.location} exists; choose another name, or give `overwrite=True`"
            )

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. After a failure the staging folder stays, for the next run."""
        with locked(self.staging_folder, self.location):
            if storage.exists(self._previous) and not storage.exists(self.location):
                transfer.move(self._previous, self.location)
            storage.remove(self.draft)
            yield
            self._clear_staging_folder()
        if not storage.is_remote(self.location):
            with contextlib.suppress(OSError):  # Another run may have begun.
                storage.remove(f"{self.staging_folder}/lock")
                os.rmdir(self.staging_folder)

    def publish(self, draft: str) -> None:
        """Put a complete draft in place."""
        self._make_room(self._identity(draft))
        try:
            transfer.move(draft, self.location)
        except PermissionError:
            close_files()
            transfer.move(draft, self.location)

    def publish_in_place(self, write: Callable[[str], None]) -> None:
        """In an object store: have a zarr written at its location, with its metadata last."""
        self._make_room([])
        write(self.location)

    def _clear_staging_folder(self) -> None:
        names = [name for name in storage.names_in(self.staging_folder) if name != "lock"]
        names.sort(key=lambda name: name == _PLACED)  # Last, since a rerun needs it to resume.
        for name in names:
            storage.remove(f"{self.staging_folder}/{name}")

    def _make_room(self, identity: list[int]) -> None:
        require_held(self.staging_folder)
        is_unfinished = self._is_from_interrupted_run() and storage.exists(self._previous)
        storage.write_record(self._placed, identity)
        if is_unfinished:
            storage.remove(self.location)
        elif storage.is_folder(self.location):
            storage.remove(self._previous)
            transfer.move(self.location, self._previous)

    @property
    def _previous(self) -> str:
        return f"{self.staging_folder}/previous"

    @property
    def _placed(self) -> str:
        return f"{self.staging_folder}/{_PLACED}"

    def _identity(self, location: str) -> list[int]:
        if storage.is_remote(self.location):
            return []
        markers = (f"{location}/{name}" for name in (".zattrs", "zarr.json"))
        status = os.stat(next(filter(os.path.exists, markers), location))
        return [status.st_size, status.st_mtime_ns]

    def _is_from_interrupted_run(self) -> bool:
        """Recognise an output that a killed run had placed, so that the same command can resume."""
        placed = storage.read_record(self._placed)
        with contextlib.suppress(FileNotFoundError):
            return placed is not None and placed == self._identity(self.location)
        return False


def refuse_overlap(location: str, inputs: Sequence[str]) -> None:
    """Refuse to write where it would replace or alter an input."""
    target = _resolved(location)
    for source in inputs:
        are_nested = target.startswith(_resolved(source)) or _resolved(source).startswith(target)
        is_matched = storage.is_pattern(source) and PurePath(location).match(source)
        both_exist = os.path.exists(source) and os.path.exists(location)
        if are_nested or is_matched or (both_exist and os.path.samefile(source, location)):
            raise InputError(f"writing {location} would alter {source}; choose another name")


def _resolved(location: str) -> str:
    return f"{location}/" if storage.is_remote(location) else os.path.realpath(location) + os.sep
