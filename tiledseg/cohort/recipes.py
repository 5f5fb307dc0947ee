"""How a model was trained, kept so that the viewers can train it again."""

from collections.abc import Callable, Mapping, Sequence

from tiledseg.cohort.paths import portable, resolved, with_paths
from tiledseg.io import storage
from tiledseg.jobs.model_file import model_record
from tiledseg.json_types import Record


def remember_training(
    model: str, pairs: Sequence[Sequence[str]], options: Mapping[str, object]
) -> None:
    """Record `train`'s arguments. They lie beside the model, which is shared without any paths."""
    located = [[*map(storage.locate, pair)] for pair in pairs]
    signatures = {strokes: storage.signature(strokes) for _, strokes in located}
    recipe: Record = {"pairs": located, "signatures": signatures, "options": options}
    stored = model_record(model) or {}
    storage.write_record(_beside(model), _moved(recipe, portable, model) | {"name": stored["name"]})


def training_of(model: str) -> Record | None:
    """Return the ``pairs`` and ``options`` of the model that is there now, if they are known."""
    recipe = storage.read_record(_beside(model))
    stored = model_record(model) or {}
    return (
        _moved(recipe, resolved, model) if recipe and recipe["name"] == stored.get("name") else None
    )


def _moved(recipe: Record, change: Callable[[str, str], str], model: str) -> Record:
    folder, _ = storage.split(model)
    return {
        "pairs": [[change(path, folder) for path in pair] for pair in recipe["pairs"]],
        "signatures": {
            change(path, folder): one for path, one in recipe.get("signatures", {}).items()
        },
        "options": with_paths(dict(recipe["options"]), change, folder),
    }


def _beside(model: str) -> str:
    folder, name = storage.split(model)
    return storage.join(folder, f".{name}.pairs.json")
