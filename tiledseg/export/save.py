"""Writing a result's outputs: all checked first, and placed only when all are complete."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Callable, Iterator

from tiledseg.export.outputs import Outputs, SampleRequest
from tiledseg.export.rasters import remove_rasters
from tiledseg.export.staged import Measured, Staged
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.label.image import LabelledImage
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import current_client
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.progress import Progress

_MOST_STAGED_LOCALLY = 2**28  # Pixels. So few take seconds to label again after a kill.


def save(outputs: Outputs, labelled: LabelledImage, progress: Progress) -> Measured:
    """Compute every tile once, write each output from that, and return what was measured."""
    outputs.check(labelled.image, labelled.finishing, labelled.inputs)
    executor = Executor(progress)
    destinations = {output: Destination(output.location) for output in outputs.files}
    with contextlib.ExitStack() as stack:
        for output, destination in destinations.items():
            stack.enter_context(destination.claimed())
            # Another run may just have finished.
            destination.check(outputs.overwrite, labelled.inputs)
            if output == outputs.files[0] or output.is_zarr:
                require_shared(destination.staging_folder, labelled.chunked.locations)

        folder = destinations[outputs.files[0]].staging_folder
        pixels = math.prod(labelled.chunked.chunks.shape) * len(labelled.frames)
        if storage.is_remote(folder) and pixels <= _MOST_STAGED_LOCALLY and not current_client():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        staged = Staged(outputs, labelled, folder, executor)

        publishers: list[Callable[[], None]] = []
        for output, destination in destinations.items():
            is_remote = storage.is_remote(output.location)
            if is_remote and output.is_zarr:
                # An object store cannot rename, so a draft would only have to be copied again.
                fill = functools.partial(staged.write, output)
                publishers.append(functools.partial(destination.publish_in_place, fill))
                continue
            draft = destination.draft
            if is_remote:
                draft = f"{stack.enter_context(tempfile.TemporaryDirectory())}/draft"
            staged.write(output, draft)
            publishers.append(functools.partial(destination.publish, draft))
        for publish in publishers:
            publish()
        remove_rasters(staged.rasters.location, staged.rasters.tiles, executor)
    return staged.measured


@contextlib.contextmanager
def unsaved(
    labelled: LabelledImage, sample: SampleRequest | None, progress: Progress
) -> Iterator[Staged]:
    """Label everything in a temporary folder, for what is measured or drawn from it."""
    folder = TempDir()
    require_shared(folder.location, labelled.chunked.locations)
    yield Staged(Outputs([], sample=sample), labelled, folder.location, Executor(progress))
