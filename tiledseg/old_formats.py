"""What earlier releases stored, turned into what this one writes.

Format 1 is that of version 0.1. Format 2 added strides, shards, the detail and checksums.
"""

from collections.abc import Sequence

import numpy as np

from tiledseg.classes import LabelClass
from tiledseg.io.hashing import digest
from tiledseg.json_types import Record

Arrays = dict[str, np.ndarray]

_WEIGHTS_OF_FORMAT_2 = (
    "context.narrow",
    "context.wide",
    "densities.colour",
    "densities.contrast",
    "densities.curvature",
    "densities.linear",
    "network.network",
)
_COMMON_TONE = 0.003
_LEAST_SPREAD = 0.015


def index_manifest(manifest: Record) -> Record:
    """Return a manifest in which format 1 has an id for every pixel, and a file for each chunk."""
    settings = {"stride": [1, 1, 1]} | manifest["settings"]
    return {"shard": [1, 1, 1]} | manifest | {"settings": settings}


def lacks_checksums(pilot: object) -> bool:
    """Return whether an index was begun in format 1, from the record of its pilot.

    The manifest cannot tell, since it is written again when the image moves.
    """
    return isinstance(pilot, dict) and "knee" not in pilot


def shard(record: Record, number: int) -> Record:
    """Return a shard's record. In format 1 it is that of one chunk."""
    if "chunks" in record:
        return record
    return {"pilot": record["pilot"], "chunks": [(number, record)]}


def holds_plain_points(novel: np.ndarray) -> bool:
    """Return whether a chunk's points are floats, as in format 1, and not packed in pairs."""
    return novel.dtype.kind == "f"


def pilot_settings(settings: Record) -> Record:
    """Return a pilot's numbers. The scaling of format 1 has no knee."""
    return {"knee": 0.0} | settings


def stored_pilot_settings(settings: Record) -> Record:
    """Undo `pilot_settings`, since the chunks' records name their pilot by a hash of these."""
    return {name: value for name, value in settings.items() if name != "knee" or value}


def model(record: Record, arrays: Arrays) -> tuple[Record, Arrays]:
    """Return the settings and arrays of a model of format 1 or 2."""
    record = record | {"adapt": "auto", "doubt": 0.0}
    arrays = dict(arrays)
    if not record["smoothing"]:
        weights = dict(zip(_WEIGHTS_OF_FORMAT_2, arrays["term_weights"].tolist(), strict=False))
        terms = list(dict.fromkeys(name.split(".")[0] for name in weights))
        record |= {"terms": terms, "weights": weights, "sharpness": float(arrays["sharpness"][0])}
        for name in ("projection", "whitening", "peaks", "linear"):
            arrays[f"densities_{name}"] = arrays.pop(f"detail_{name}")
        arrays |= {
            "network_coefficients": arrays["network"],
            "taught": np.arange(len(arrays["bias"])),
        }
    if "tones_centres" in arrays:
        arrays |= _known_tones(arrays)
        arrays["matching_degree"] = arrays["adaptation"][:1]
    return record, arrays


def _known_tones(arrays: Arrays) -> Arrays:
    """Guess the tones of each training image from the pooled ones, each as wide as its texture."""
    numbers = np.flatnonzero(arrays["tones_shares"].reshape(-1, 2).sum(axis=1) >= _COMMON_TONE)
    share = max(2 * arrays["tones_contrasts"][0], _LEAST_SPREAD)
    spreads = np.tile(share * np.ptp(arrays["tones_limits"], axis=0), (len(numbers), 1))
    return {
        "known_colours": arrays["tones_centres"][numbers],
        "known_spreads": spreads,
        "known_numbers": numbers,
        "known_textures": np.full_like(spreads, np.inf),
        "known_quantiles": np.empty((0, 9, spreads.shape[1])),
    }


def cohort_job(job: Record, location: str, classes: Sequence[LabelClass]) -> str | None:
    """Return the hash by which earlier releases knew the job of a cohort's image.

    They could not have done a job with ``adapt="never"``, a mosaic's exposure or checks. They
    parted objects otherwise, so their counts must not be mixed with today's.
    """
    if job["adapt"] == "never" or job["exposure"] or "checks" in job["finishing"]:
        return None
    if job["split"] or "ring" in job or "positive" in job:
        return None
    finishing = job["finishing"]
    text = _repr_of_finishing(classes, finishing["cleanup"])
    return digest(
        job["model"],
        location,
        job["signature"],
        job["reading"],
        digest(text, finishing["regions"], finishing["edits"]),
        job["split"],
        job["sharded"],
    )


def _repr_of_finishing(classes: Sequence[LabelClass], sizes: Sequence[Sequence[int]] | None) -> str:
    """Return the text that earlier releases hashed for the classes and the clean-up."""
    labels = ", ".join(
        f"LabelClass(name={entry.name!r}, value={entry.value}, colour={entry.colour})"
        for entry in classes
    )
    if not sizes:
        return f"(({labels}), None)"
    min_sizes, hole_sizes = map(tuple, sizes)
    return f"(({labels}), Cleanup(min_sizes={min_sizes}, hole_sizes={hole_sizes}))"
