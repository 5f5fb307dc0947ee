"""OME-XML, which lists an OME-TIFF's images and may spread them over several files."""

from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images.calibration import StatedSizes
from tiledseg.io.images.series import choose_series
from tiledseg.io.images.timing import Timing, every, stamped
from tiledseg.io.safe_xml import parse_xml

COMPANION_SUFFIXES = (".companion.ome", ".ome.xml")


class OmeImage(NamedTuple):
    """One series: OME-XML that lists it alone, its Pixels element, and its other files."""

    xml: str
    pixels: Element | None
    other_files: tuple[str, ...]


def first_file(companion: str) -> str:
    """Return one of the TIFF files that a companion file lists."""
    files = _files_in(parse_xml(storage.read_bytes(companion), companion), companion)
    if not files:
        raise InputError(f"{companion} lists no TIFF file")
    return _required(files[0], companion)


def metadata_file(xml: str, location: str) -> str | None:
    """Return the file that holds the real metadata, if a TIFF's own only points to one."""
    pointer = parse_xml(xml, location).find("{*}BinaryOnly")
    if pointer is None:
        return None
    return _required(_beside(location, pointer.attrib["MetadataFile"]), location)


def image_count(xml: str, location: str) -> int:
    """Return how many series there are."""
    return len(parse_xml(xml, location).findall("{*}Image"))


def one_image(xml: str, wanted: int | None, location: str) -> OmeImage:
    """Choose a series.

    tifffile leaves out images whose files are missing, which would renumber those after them.
    """
    root = parse_xml(xml, location)
    images = root.findall("{*}Image")
    chosen = images[choose_series([image.get("Name", "") for image in images], wanted, location)]
    for image in images:
        if image is not chosen:
            root.remove(image)
    # A renamed file still knows itself by its UUID.
    files = _files_in(chosen, location, root.get("UUID"))
    others = tuple(_required(file, location) for file in files if file != location)
    return OmeImage(ElementTree.tostring(root, "unicode"), chosen.find("{*}Pixels"), others)


def as_seen_from(xml: str | bytes, location: str) -> str:
    """Return another file's OME-XML with the UUID of the TIFF at `location` as its own."""
    root = parse_xml(xml, location)
    for entry in root.iterfind(".//{*}TiffData/{*}UUID"):
        name = entry.attrib.setdefault("FileName", "")
        if name == storage.split(location)[1]:
            root.set("UUID", entry.text or "")
    return ElementTree.tostring(root, "unicode")


def pixel_sizes(pixels: Element) -> StatedSizes:
    """Return each axis's size and unit from a Pixels element."""
    return {
        a.lower(): (pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "µm"))
        for a in "ZYX"
    }


def channel_names(pixels: Element) -> list[str]:
    """Return the names in a Pixels element; none if one name stands for several samples."""
    channels = pixels.findall("{*}Channel")
    if any(int(channel.get("SamplesPerPixel", 1)) > 1 for channel in channels):
        return []
    return [channel.get("Name") or channel.get("Fluor", "") for channel in channels]


def timing(pixels: Element) -> Timing | None:
    """Return the time of each frame's first plane, or else the interval, of a Pixels element."""
    frames = int(pixels.get("SizeT", 1))
    planes: dict[int, Element] = {}
    for plane in pixels.iterfind("{*}Plane[@DeltaT]"):
        planes.setdefault(int(plane.get("TheT", 0)), plane)
    units = {plane.get("DeltaTUnit", "s") for plane in planes.values()}
    listed = None
    if len(units) == 1 and sorted(planes) == list(range(frames)):
        listed = stamped([float(planes[t].attrib["DeltaT"]) for t in range(frames)], units.pop())
    return listed or every(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))


def _files_in(element: Element, location: str, own_uuid: str | None = None) -> list[str]:
    entries = element.iterfind(".//{*}TiffData/{*}UUID")
    names = (entry.get("FileName") for entry in entries if entry.text != own_uuid)
    return [_beside(location, name) for name in dict.fromkeys(names) if name]


def _beside(location: str, name: str) -> str:
    folder, _ = storage.split(location)
    return storage.join(folder, name)


def _required(part: str, location: str) -> str:
    if not storage.exists(part):
        raise InputError(f"{location} is incomplete: it needs {part}, which does not exist")
    return part
