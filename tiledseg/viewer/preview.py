"""What strokes that are drawn in review would teach a cohort's model."""

from collections.abc import Callable

from tiledseg.cohort.recipes import has_learned
from tiledseg.cohort.rounds import Round
from tiledseg.cohort.study import Study
from tiledseg.jobs.refit import Refit
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.groups import Options
from tiledseg.progress import Progress


class Preview:
    """The next round while strokes are drawn, and a quick likeness of its model."""

    def __init__(self, study: Study, next_round: Callable[[], Round]) -> None:
        self._study = study
        self._next_round = next_round
        self._refit: Refit | None = None

    def round_with(self, pair: list[str]) -> Round | None:
        """Return the next round, if it may learn anything new from an image's strokes."""
        if has_learned(self._study.model, *pair):
            return None
        again = self._next_round()
        return again if pair in again.pairs else None

    def quickly(
        self, model: TrainedModel, again: Round, pair: list[str], progress: Progress
    ) -> TrainedModel:
        """Fit only the classifier again. That can differ much on an image that is unfamiliar."""
        if self._refit is None:
            others = [other for other in again.pairs if other != pair]
            self._refit = Refit(model, others, Options.among(again.training))
        image, strokes = pair
        return self._refit.with_pair(image, strokes, progress)
