"""Proving that every worker sees the same files, before any of them writes to its own."""

import uuid
from collections.abc import Sequence

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.pipeline.execution.resources import current_client


def require_shared(folder: str | None, inputs: Sequence[str]) -> None:
    """Have every worker prove that it finds the `inputs`, and can write to `folder` if given."""
    client = current_client()
    if client is None:
        return
    probe = f"{folder}/probe-{uuid.uuid4().hex}" if folder else None
    if probe:
        storage.write_record(f"{probe}/question", True)
    try:
        # The task waits for a first worker, on a cluster whose jobs are still queued.
        first = client.submit(_first_unusable, probe, inputs, pure=False).result()
        by_worker = client.run(_first_unusable, probe, inputs, on_error="ignore") or {"1": first}
        for worker, location in by_worker.items():
            if location:
                raise InputError(
                    f"worker {worker} cannot see {location}; put the image, the index (`index=`) "
                    "and the outputs on storage that all workers share"
                )
    finally:
        if probe:
            storage.remove(probe)


def require_visible(marker: str, folder: str) -> None:
    """In a task: stop a worker that joined after `require_shared`, and lacks a file of `folder`."""
    if not storage.exists(marker):
        raise InputError(f"a worker cannot see {folder}; put it on storage that all workers share")


def _first_unusable(probe: str | None, inputs: Sequence[str]) -> str | None:
    if probe:
        try:
            storage.read_bytes(f"{probe}/question")
            storage.write_record(f"{probe}/answer", True)
        except OSError:
            return storage.split(probe)[0]
    for location in inputs:
        if not (storage.exists(location) or storage.matches(location)):
            return location
    return None
