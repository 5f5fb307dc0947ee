"""A viewer's round of training and labelling."""

import itertools
import os
import re
from dataclasses import dataclass

from tiledseg.cohort.apply import apply
from tiledseg.cohort.recipes import remember_training
from tiledseg.io import storage
from tiledseg.jobs.train import TrainingSet, train
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.options.command import command
from tiledseg.options.groups import Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note, Progress, Step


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
        apply(
            self.model, self.images, self.folder, overwrite=True, progress=progress, **self.options
        )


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
    """

    pairs: list[list[str]]
    training: Record
    labelling: Labelling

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

        def briefly(event: Step | Note) -> None:
            if isinstance(event, Step):
                progress(Step(stage, event.done, event.total))
            elif event.is_warning:
                progress(event)

        pairs = TrainingSet.of(self.pairs, Options.among(self.training), briefly)
        return pairs.learn(Executor(briefly))


def next_version(model: str) -> str:
    """Return the first free one of a model's name, ``NAME-v2``, ``NAME-v3`` and so on."""
    stem, suffix = os.path.splitext(model)
    stem = re.sub(r"-v\d+$", "", stem)
    later = (f"{stem}-v{number}{suffix}" for number in itertools.count(2))
    return next(name for name in itertools.chain([model], later) if not storage.exists(name))
