"""One sample of check points over the images of a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiledseg.cohort.folder import CohortFolder, Entry
from tiledseg.cohort.names import output_stem
from tiledseg.errors import InputError
from tiledseg.export.check_points import Sampled, draw_points
from tiledseg.export.outputs import require_no_answers
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.outputs.check_points import ImagePoints, document_of, encoded
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note, Progress


@dataclass(frozen=True)
class CohortSample:
    """Where the points go: one file, or a folder with ``NAME.checks.geojson`` for each image."""

    folder: CohortFolder
    location: str

    @classmethod
    def of(cls, folder: CohortFolder, entries: Sequence[Entry]) -> "CohortSample | None":
        """Return the sample that is asked for, or refuse its place before any work."""
        if not folder.others.sample:
            return None
        first, *others = folder.others.sample
        sample = cls(folder, storage.locate(first))
        if others or (not sample._is_one_file and "." in storage.split(sample.location)[1][1:]):
            raise InputError("for a cohort, `sample=` is one .geojson, or a folder")
        jobs = [folder.job(entry.image) for entry in entries]
        inputs = [file for job in jobs for file in job.inputs]
        for path in {sample._path_of(output_stem(job.image)) for job in jobs}:
            Destination(path).check(folder.overwrite, inputs)
            require_no_answers(path, is_sample=True)
        if sample._is_one_file:  # It refuses images that cannot share a file.
            document_of([ImagePoints("", job.image.grid, []) for job in jobs])
        return sample

    def draw(self, entries: Sequence[Entry], progress: Progress) -> None:
        """Draw the points over some finished images, and write them."""
        folder = self.folder
        images = []
        # In the order of their names, so that the order of the arguments changes nothing.
        for entry in sorted(entries, key=lambda entry: storage.split(entry.image)[1]):
            job = folder.job_of(entry)
            images.append(Sampled(job.image, job.finishing, folder.candidates(entry, progress)))
        assert folder.request
        by_image = draw_points(images, folder.request.size, Executor(progress))
        by_path: dict[str, list[ImagePoints]] = {}
        for sampled, points in zip(images, by_image, strict=True):
            stem = output_stem(sampled.image)
            entry_points = ImagePoints(stem, sampled.image.grid, points)
            by_path.setdefault(self._path_of(stem), []).append(entry_points)
        for path, own in by_path.items():
            if any(one.points for one in own):
                storage.write_bytes(path, encoded(document_of(own)))
            else:
                storage.remove(path)  # It would be of an earlier sample.
        progress(Note(f"Wrote {sum(map(len, by_image)):,} check points to {self.location}"))

    @property
    def _is_one_file(self) -> bool:
        return self.location.lower().endswith(".geojson")

    def _path_of(self, stem: str) -> str:
        return self.location if self._is_one_file else f"{self.location}/{stem}.checks.geojson"
