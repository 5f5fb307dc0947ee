"""A viewer's round of training and labelling, and which strokes are safe to learn from."""

import dataclasses
import itertools
import os
import re
from dataclasses import dataclass

from tiledseg.cohort.apply import apply
from tiledseg.cohort.recipes import remember_training
from tiledseg.io import storage
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.jobs.job import Job
from tiledseg.jobs.train import TrainingSet, train
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.options.command import command
from tiledseg.options.groups import ExposureOptions, ImageOptions, Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note, Progress, Step

# Another stain or scanner gives nearly 100, and a like image under 20.
_MOST_UNFAMILIAR_PERCENT = 50


@dataclass(frozen=True)
class Labelling:
    """A saved model, the images for it, their folder, and the options of `apply`."""

    model: str
    images: list[str]
    folder: str
    options: Record

    def command(self) -> str:
        """Return the command that does what `run` would."""
        words = ["apply", self.model, *self.images, "-o", self.folder, "--overwrite"]
        return command(words, self.options)

    def run(self, progress: Progress) -> None:
        """Label those images that the model has not yet labelled with these options."""
        cohort = apply(
            self.model, self.images, self.folder, overwrite=True, progress=progress, **self.options
        )
        for image, reason in cohort.failed.items():
            progress(Note(f"{image} failed: {reason}", is_warning=True))


@dataclass(frozen=True)
class Round:
    """Training a model, and labelling some images with it.

    Attributes
    ----------
    pairs : list of [image, strokes]
    training : dict
        The options of `train`.
    labelling : Labelling
        Its model is where the new one goes.
    unfamiliar_percent : dict
        By image, where it is known: how much of it resembles no stroke so far.
    """

    pairs: list[list[str]]
    training: Record
    labelling: Labelling
    unfamiliar_percent: dict[str, float]

    def commands(self) -> str:
        """Return the two commands that do what `run` would."""
        flags = [word for pair in self.pairs for word in ("--pair", *pair)]
        training = command(["train", *flags, "-o", self.labelling.model], self.training)
        return f"{training}\n{self.labelling.command()}"

    def run(self, progress: Progress) -> None:
        """Write the model, and label the images with it."""
        pairs = [(image, strokes) for image, strokes in self.pairs]
        train(pairs, progress=progress, **self.training).save(self.labelling.model)
        remember_training(self.labelling.model, self.pairs, self.training)
        self.labelling.run(progress)

    def learn(self, stage: str, progress: Progress) -> TrainedModel:
        """Return the model that `run` would write. All its steps are reported as one stage."""

        def only_steps(event: Step | Note) -> None:
            if isinstance(event, Step):
                progress(Step(stage, event.done, event.total))

        pairs = TrainingSet.of(self.pairs, Options.among(self.training), only_steps)
        return pairs.learn(Executor(only_steps))

    def vetted(self, progress: Progress) -> "Round":
        """Return this without strokes of a single class on an image that is mostly unfamiliar.

        Nothing rivals such strokes, so they would teach that the image's whole look is their
        class. The model would be sure of that, and review would come to the image last.
        """
        known = self.unfamiliar_percent
        unsafe = [pair for pair in self.pairs if known.get(pair[0], 100) > _MOST_UNFAMILIAR_PERCENT]
        lone = [pair for pair in unsafe if self._class_count(pair[1]) == 1]
        others = dataclasses.replace(self, pairs=[one for one in self.pairs if one not in lone])
        if not (lone and others.pairs):
            return self
        if unknown := [image for image, _ in lone if image not in known]:
            known = known | others._unfamiliar_percent_of(unknown, progress)
        left_out = [pair for pair in lone if known[pair[0]] > _MOST_UNFAMILIAR_PERCENT]
        for image, _ in left_out:
            text = (
                f"The strokes on {storage.split(image)[1]} are left out: they have only one class, "
                "and the image is unlike the others, so all of it would get that class. Draw "
                "another class on it too."
            )
            progress(Note(text, is_warning=True))
        return dataclasses.replace(self, pairs=[one for one in self.pairs if one not in left_out])

    def _class_count(self, strokes: str) -> int:
        shapes = read_annotations(strokes, self.training.get("class_field")).shapes
        return len({shape.key.name for shape in shapes})

    def _unfamiliar_percent_of(self, images: list[str], progress: Progress) -> dict[str, float]:
        model = self.learn("Comparing the images that have strokes", progress)
        options = Options.among(self.labelling.options).only(ImageOptions, ExposureOptions)
        results = {image: Job.of(image, model, options, progress).run(progress) for image in images}
        return {image: 100 * result.unfamiliar_share for image, result in results.items()}


def next_version(model: str) -> str:
    """Return the first free one of a model's name, ``NAME-v2``, ``NAME-v3`` and so on."""
    stem, suffix = os.path.splitext(model)
    stem = re.sub(r"-v\d+$", "", stem)
    later = (f"{stem}-v{number}{suffix}" for number in itertools.count(2))
    return next(name for name in itertools.chain([model], later) if not storage.exists(name))
