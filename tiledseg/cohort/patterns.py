"""Wildcards that the shell has not expanded, as those of Windows do not."""

from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.io import storage
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.groups import Options


def members_of(image: str, model: TrainedModel, options: Options) -> list[str]:
    """Return a pattern's files; or the pattern, if they are one image's bands, slices or frames."""
    files = storage.matches(image) if storage.is_pattern(image) else []
    if not (files and _fits(files[0], model, options)):
        return [image]
    may_be_one = len(files) == 1 or options.time is not None or options.axes is not None
    return [image] if may_be_one and _fits(image, model, options) else files


def _fits(image: str, model: TrainedModel, options: Options) -> bool:
    try:
        model.open(image, options, lambda event: None)
    except InputError as error:
        return isinstance(error, ChoiceNeededError) and bool(error.series)
    return True
