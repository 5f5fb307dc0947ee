"""What strokes that are drawn in review would teach a cohort's model."""

from collections.abc import Callable

from tiledseg.cohort.study import Round, Study
from tiledseg.jobs.refit import Refit
from tiledseg.jobs.train import TrainingSet
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.groups import Options
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Progress, Step


class Preview:
    """A quick likeness of the next model, and then that model itself."""

    def __init__(self, study: Study, next_round: Callable[[], Round]) -> None:
        self._study = study
        self._next_round = next_round
        self._refit: Refit | None = None

    def is_needed(self, pair: list[str]) -> bool:
        """Return whether an image's strokes are new to the model."""
        return not self._study.has_learned(*pair)

    def quickly(self, model: TrainedModel, pair: list[str], progress: Progress) -> TrainedModel:
        """Fit only the classifier again. That can differ much on an image that is unfamiliar."""
        if self._refit is None:
            again = self._next_round()
            others = [other for other in again.pairs if other != pair]
            self._refit = Refit(model, others, Options.among(again.training))
        image, strokes = pair
        return self._refit.with_pair(image, strokes, progress)

    def exactly(self, progress: Progress) -> TrainedModel:
        """Train as the next round would, without saving."""

        def only_steps(event: object) -> None:
            if isinstance(event, Step):
                progress(Step("Rough preview, being refined", event.done, event.total))

        again = self._next_round()
        pairs = TrainingSet.of(again.pairs, Options.among(again.training), only_steps)
        return pairs.learn(Executor(only_steps))
