"""How a model was trained, kept so that the viewers can train it again."""

from collections.abc import Mapping, Sequence
from typing import Any

from tiledseg.io import storage
from tiledseg.jobs.model import model_record


def remember_training(
    model: str, pairs: Sequence[Sequence[str]], options: Mapping[str, Any]
) -> None:
    """Record `train`'s arguments. They lie beside the model, which is shared without any paths."""
    recipe = {"pairs": [[*map(storage.locate, pair)] for pair in pairs], "options": options}
    storage.write_record(_beside(model), recipe | {"name": (model_record(model) or {})["name"]})


def training_of(model: str) -> dict[str, Any] | None:
    """Return the ``pairs`` and ``options`` of the model that is there now, if they are known."""
    recipe = storage.read_record(_beside(model))
    return recipe if recipe and recipe["name"] == (model_record(model) or {}).get("name") else None


def _beside(model: str) -> str:
    folder, name = storage.split(model)
    return storage.join(folder, f".{name}.pairs.json")
