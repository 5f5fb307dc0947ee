"""Telling the XML of one slide viewer from another's."""

from collections import Counter

from tiledseg.errors import InputError
from tiledseg.io.safe_xml import parse_xml
from tiledseg.io.scribbles import foreign
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.asap import asap_features
from tiledseg.io.scribbles.geojson import parse_geojson
from tiledseg.io.scribbles.imagescope import imagescope_features

_READERS = {"Annotations": imagescope_features, "ASAP_Annotations": asap_features}


def parse_slide_xml(
    content: bytes, name: str, class_field: str | None, are_regions: bool
) -> Annotations:
    """Collect the shapes of ImageScope or ASAP."""
    root = parse_xml(content, name)
    known = foreign.kind_of_xml(root)
    if known or root.tag not in _READERS:
        raise foreign.refusal(name, known or f"XML of an unknown kind (<{root.tag:.60}>)")
    skipped = Counter[str]()
    try:
        features = list(_READERS[root.tag](root, skipped))
    except (ValueError, KeyError) as error:
        raise InputError(f"{name} has a shape that cannot be used: {error}") from error
    annotations = parse_geojson(features, name, class_field, are_regions)
    annotations.skipped += skipped
    annotations.in_pixels = annotations.from_corner = True
    return annotations
