"""How a model was trained, kept so that the viewers can train it again."""

from collections.abc import Callable, Mapping, Sequence

from tiledseg.cohort.outputs import checksum_of
from tiledseg.cohort.paths import portable, resolved, with_paths
from tiledseg.io import storage
from tiledseg.jobs.model_file import model_record
from tiledseg.json_types import Record


def remember_training(
    model: str, pairs: Sequence[Sequence[str]], options: Mapping[str, object]
) -> None:
    """Record `train`'s arguments. They lie beside the model, which is shared without any paths."""
    located = [[*map(storage.locate, pair)] for pair in pairs]
    checksums = {strokes: checksum_of(strokes) for _, strokes in located if _is_drawn(strokes)}
    write_training(model, {"pairs": located, "checksums": checksums, "options": options})


def write_training(model: str, recipe: Record) -> None:
    """Store what `training_of` returns."""
    stored = model_record(model) or {}
    storage.write_record(_beside(model), _moved(recipe, portable, model) | {"name": stored["name"]})


def training_of(model: str) -> Record | None:
    """Return the ``pairs`` and ``options`` of the model that is there now, if they are known."""
    recipe = storage.read_record(_beside(model))
    stored = model_record(model) or {}
    if not recipe or recipe["name"] != stored.get("name"):
        return None
    return _moved(recipe, resolved, model)


def has_learned(model: str, image: str, strokes: str) -> bool:
    """Return whether a model was trained on a viewer's file of strokes, as it is now."""
    recipe = training_of(model)
    if not recipe or [image, strokes] not in recipe["pairs"]:
        return False
    return recipe["checksums"].get(strokes) == checksum_of(strokes)


def _is_drawn(strokes: str) -> bool:
    """Return whether a viewer could be drawing in a file. A mask is not worth reading again."""
    return strokes.endswith(".geojson")


def _moved(recipe: Record, change: Callable[[str, str], str], model: str) -> Record:
    folder, _ = storage.split(model)
    return {
        "pairs": [[change(path, folder) for path in pair] for pair in recipe["pairs"]],
        "checksums": {
            change(path, folder): one for path, one in recipe.get("checksums", {}).items()
        },
        "options": with_paths(dict(recipe["options"]), change, folder),
    }


def _beside(model: str) -> str:
    folder, name = storage.split(model)
    return storage.join(folder, f".{name}.pairs.json")
