"""How a model was trained, kept so that the viewers can train it again."""

from collections.abc import Mapping, Sequence

from tiledseg.io import storage
from tiledseg.jobs.model_file import model_record
from tiledseg.json_types import Record


def remember_training(
    model: str, pairs: Sequence[Sequence[str]], options: Mapping[str, object]
) -> None:
    """Record `train`'s arguments. They lie beside the model, which is shared without any paths."""
    located = [[*map(storage.locate, pair)] for pair in pairs]
    signatures = {strokes: storage.signature(strokes) for _, strokes in located}
    recipe = {"pairs": located, "signatures": signatures, "options": options}
    stored = model_record(model) or {}
    storage.write_record(_beside(model), recipe | {"name": stored["name"]})


def training_of(model: str) -> Record | None:
    """Return the ``pairs`` and ``options`` of the model that is there now, if they are known."""
    recipe = storage.read_record(_beside(model))
    stored = model_record(model) or {}
    return recipe if recipe and recipe["name"] == stored.get("name") else None


def _beside(model: str) -> str:
    folder, name = storage.split(model)
    return storage.join(folder, f".{name}.pairs.json")
