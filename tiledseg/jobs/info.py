"""What tiledseg makes of an image, scribbles, an index or a model, as plain facts."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from tiledseg.box import Box
from tiledseg.classes import LabelClass, assign_values, class_from_record
from tiledseg.drawn.strokes import read_strokes
from tiledseg.errors import InputError
from tiledseg.io import geo
from tiledseg.io.image import Image, image_with
from tiledseg.io.outputs.legend import read_legend
from tiledseg.io.scribbles import check_options, is_document
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.jobs.model_file import model_record, read_model
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.options.groups import ImageOptions, Options, ScribbleOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles

_MOST_SCANNED_PIXELS = 100_000_000


def describe(location: str, options: Options) -> Record:
    """Return facts, as JSON, about whatever lies at `location`."""
    store = IndexStore(location)
    manifest = store.read_manifest()
    is_model = model_record(location) is not None
    for_scribbles = options.part(ScribbleOptions).given()
    unused = []
    if manifest or is_model:
        unused = list(options.given())
    elif is_document(location):
        unused = list(options.part(ImageOptions).given())
    if unused:
        raise InputError(f"`{unused[0]}=` does not apply to {location}")
    if manifest:
        return _describe_index(store, manifest)
    if is_model:
        return describe_model(read_model(location))
    if for_scribbles:
        check_options(options, location)
    if is_document(location):
        return _describe_annotations(location, options)
    image = image_with(location, options)
    facts = _describe_image(image)
    if math.prod(image.grid.shape) <= _MOST_SCANNED_PIXELS:
        facts |= _describe_pixels(image)
        # Most images are not masks, but one that is given a mask's options is meant to be.
        with contextlib.nullcontext() if for_scribbles else contextlib.suppress(InputError):
            strokes = read_strokes(location, image, **for_scribbles)
            facts["unscribbled_pixels_as_a_mask"] = strokes.unscribbled
            facts["classes"] = [
                {"name": entry.name, "value": entry.value, "pixels": count}
                for entry, count in zip(strokes.classes, strokes.pixels, strict=True)
            ]
    legend = read_legend(location)
    if legend and legend.get("classes"):  # One of our own outputs.
        counts = {row["value"]: row["pixels"] for row in facts.get("classes", ())}
        facts["classes"] = describe_classes([*map(class_from_record, legend["classes"])])
        if counts:  # A large raster is not scanned.
            for row in facts["classes"]:
                row["pixels"] = counts.get(row["value"], 0)
    return facts


def index_summary(index: StoredIndex, tile: int | None) -> Record:
    """Return what ``--json`` says of an index."""
    return {
        "index": index.location,
        "representatives": len(index.ids.representatives),
        "delta": index.ids.pilot.set.delta,
        "stride": max(index.ids.chunked.stride),
        "coverage": index.coverage,
        "constant": index.is_constant,
        "tiles": len(choose_tiles(index.ids.chunked, tile)),
        "tiles_indexed": index.tiles_indexed,
    }


def describe_model(model: TrainedModel) -> Record:
    """Return facts about a model."""
    return {
        "kind": "model",
        **dataclasses.asdict(model.input_spec),
        "adapt": model.adapt,
        "held_out_iou": model.held_out,
        "delta": model.codebook.pilot.set.delta,
        "representatives": len(model.codebook.representatives),
        "classes": describe_classes(model.classes),
    }


def describe_classes(classes: Sequence[LabelClass]) -> list[Record]:
    """Return a row for each class."""
    return [{"name": entry.name, "value": entry.value} for entry in classes]


def _describe_index(store: IndexStore, manifest: Record) -> Record:
    pilot = store.read_pilot()
    merged = store.read_merged()
    image = manifest["images"][0]
    settings = manifest["settings"]
    depth, *plane = settings["shape"]
    return {
        "kind": "index",
        "format": manifest["format"],
        "finished": merged is not None,
        "image": image["location"],
        "options": image["options"],
        "shape": plane if depth == 1 else settings["shape"],
        "stride": max(settings["stride"]),
        "features": settings["features"],
        "network": manifest.get("network"),
        "delta": pilot.set.delta if pilot else None,
        "representatives": len(merged.points) if merged else None,
        "coverage": merged.coverage if merged else None,
    }


def _describe_annotations(location: str, options: ScribbleOptions) -> Record:
    annotations = read_annotations(location, options.class_field, layer=options.layer)
    counts = collections.Counter(shape.key.name for shape in annotations.shapes)
    stated = {shape.key.name: shape.key.value for shape in annotations.shapes}
    values = assign_values(sorted(counts), stated, options.classes or {})
    return {
        "kind": "scribbles",
        "crs": annotations.crs,
        "skipped": dict(+annotations.skipped),
        "classes": [
            {"name": name, "value": value, "shapes": counts[name]} for name, value in values.items()
        ],
    }


def _describe_image(image: Image) -> Record:
    grid = image.grid
    crs = grid.crs
    return {
        "kind": "image",
        "axes": "zyx"[-grid.ndim :],
        "shape": grid.spatial_shape,
        "channels": len(image.channels),
        "channel_names": ", ".join(image.channel_names) if any(image.channel_names) else None,
        "rgb": image.rgb,
        "dtype": image.dtype.name,
        "levels": [shape[-grid.ndim :] for shape in grid.level_shapes],
        "spacing": grid.spacing[-grid.ndim :] if grid.unit else None,
        "unit": grid.unit,
        "crs": geo.parse_crs(crs).to_string() if crs else None,
    }


def _describe_pixels(image: Image) -> Record:
    tiles = choose_tiles(ChunkedImage.of(image), None)
    missing, values = zip(*Executor().map("Reading", _read_tile, image, tiles), strict=True)
    distinct = set(values) - {b""}  # That of a tile without data.
    is_constant = len(distinct) < 2 and None not in distinct
    return {"nodata_pixels": sum(missing), "constant": is_constant}


def _read_tile(image: Image, tile: Box) -> tuple[int, bytes | None]:
    """Return the pixels without data, and the one value of the rest; None if they vary."""
    block = image.read(tile)
    if block.valid is None:
        pixels = block.pixels.reshape(len(block.pixels), -1)
    else:
        pixels = block.pixels[:, block.valid]
    first = pixels[:, :1]
    value = first.tobytes() if np.all(pixels == first) else None
    return tile.size - pixels.shape[1], value
