"""Files in formats and dialects that no library here writes."""

import struct

import h5py
import mrcfile
import numpy as np
import tifffile


def lif_image(name, pixels, axes, metres=(), dyes=(), row_padding=0, is_colour=False):
    """An image for `write_lif_images`: uint8 `pixels` in the order of `axes`, of ``mtczyx``.

    `metres` maps axes to their steps; for time, in seconds.
    """
    padding = [(0, 0)] * pixels.ndim
    padding[axes.index("x")] = (0, row_padding)
    stored = np.ascontiguousarray(np.pad(pixels, padding))
    strides, sizes = (dict(zip(axes, one, strict=True)) for one in (stored.strides, pixels.shape))
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{3 - n if is_colour else 0}" Resolution="8" '
        'NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" LUTName="Gray" IsLUTInverted="0" '
        f'BytesInc="{n * strides.get("c", 0)}" BitInc="0"><ChannelProperty><Key>DyeName</Key>'
        f"<Value>{dyes[n] if dyes else ''}</Value></ChannelProperty></ChannelDescription>"
        for n in range(sizes.get("c", 1))
    )
    ids = {"x": 1, "y": 2, "z": 3, "t": 4, "m": 10}
    dimensions = "".join(
        f'<DimensionDescription DimID="{ids[a]}" NumberOfElements="{sizes[a]}" Origin="0" '
        f'Length="{dict(metres).get(a, 0) * (sizes[a] - 1)}" Unit="{"s" if a == "t" else "m"}" '
        f'BitInc="0" BytesInc="{strides[a]}"/>'
        for a in axes.replace("c", "")
    )
    description = f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
    return name, description, stored.tobytes()


def write_lif_images(path, *images):
    elements, blocks = "", b""
    for number, (name, description, content) in enumerate(images):
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription>{description}'
            f'</ImageDescription></Image></Data><Memory Size="{len(content)}" '
            f'MemoryBlockID="MemBlock_{number}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 34, 0x2A, len(content), 0x2A, 10)
        blocks += f"MemBlock_{number}".encode("utf-16-le") + content
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="file">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml))
    path.write_bytes(header + xml.encode("utf-16-le") + blocks)


def write_lif(path, volume, metres):
    """A uint8 ``(z, y, x)`` stack."""
    write_lif_images(path, lif_image("stack", volume, "zyx", dict(zip("zyx", metres, strict=True))))


def write_imaris(path, pixels, micrometres=(1, 1, 1), names=(), seconds=1):
    """``(t, c, z, y, x)``, with a second level, and both padded to whole chunks."""

    def note(group, **facts):
        for key, value in facts.items():
            group.attrs[key] = np.frombuffer(str(value).encode(), "S1")

    with h5py.File(path, "w") as file:
        note(file, ImarisDataSet="ImarisDataSet", ImarisVersion="5.5.0")
        for level, step in enumerate((1, 2)):
            for t, c in np.ndindex(pixels.shape[:2]):
                volume = pixels[t, c, :, ::step, ::step]
                group = file.create_group(
                    f"DataSet/ResolutionLevel {level}/TimePoint {t}/Channel {c}"
                )
                note(
                    group, **{f"ImageSize{a}": n for a, n in zip("ZYX", volume.shape, strict=True)}
                )
                padded = np.pad(volume, [(0, -size % 16) for size in volume.shape])
                group.create_dataset("Data", data=padded, chunks=(16, 16, 16), compression="gzip")
        image = file.create_group("DataSetInfo/Image")
        note(image, Unit="um")
        for axis, extent in enumerate(np.multiply(pixels.shape[2:], micrometres)[::-1]):
            note(image, **{f"ExtMin{axis}": -40, f"ExtMax{axis}": extent - 40})
        for c, name in enumerate(names):
            note(file.create_group(f"DataSetInfo/Channel {c}"), Name=name)
        clock = file.create_group("DataSetInfo/TimeInfo")
        for t in range(len(pixels)):
            date = np.datetime64("2024-02-28T23:59:00.000") + np.timedelta64(t * seconds, "s")
            note(clock, **{f"TimePoint{t + 1}": str(date).replace("T", " ")})
        file["Thumbnail/Data"] = np.zeros((8, 32), "u1")


def write_imod(path, values, is_signed):
    """Bytes from 0 to 255 under IMOD's stamp, with no range in the header."""
    with mrcfile.new(path) as file:
        file.set_data((values.astype("i2") - (128 if is_signed else 0)).astype("i1"))
        file.reset_header_stats()
    with open(path, "r+b") as file:
        file.seek(152)
        file.write(b"IMOD" + struct.pack("<i", is_signed))


def write_qptiff(path, planes, markers):
    with tifffile.TiffWriter(path) as file:
        for number, (plane, marker) in enumerate(zip(planes, markers, strict=True)):
            description = (
                f"<PerkinElmer-QPI-ImageDescription><Name>Opal {number}</Name>"
                f"<Biomarker>{marker}</Biomarker></PerkinElmer-QPI-ImageDescription>"
            )
            file.write(plane, description=description, software="PerkinElmer-QPI", metadata=None)


def write_nd2(path, volume, micrometres, leave_out=None, phases=()):
    """A uint16 ``(z, y, x)`` stack, perhaps without one of its frames.

    With `phases`, as pairs of a count and milliseconds, it is a movie.
    """
    depth, height, width = volume.shape
    attributes = {"uiWidth": width, "uiWidthBytes": 2 * width, "uiHeight": height, "uiComp": 1}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 16, "uiSequenceCount": depth}
    channel = {"sDescription": "DAPI", "uiCompCount": 1, "pFluorescentProbe": {"m_sName": "DAPI"}}
    planes = {"uiCount": 1, "sPlaneNew": {"a0": channel}}
    picture = {"bCalibrated": True, "dCalibration": micrometres[2], "sPicturePlanes": planes}
    loop = {"uiCount": depth, "dZStep": micrometres[0], "dZLow": 0.0, "dZHigh": 9.0, "iType": 2}
    loop |= {"dZHome": 0.0, "bZInverted": False, "wsZDevice": ""}
    chunks = {
        "ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        "ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
        "ImageMetadataLV!": _variant("SLxExperiment", {"eType": 4, "uLoopPars": loop}),
    }
    if phases:
        periods = [
            {"uiCount": n, "dStart": 0.0, "dPeriod": ms, "dDuration": 0.0} for n, ms in phases
        ]
        listed = {f"p{n}": period for n, period in enumerate(periods)}
        several = {"pPeriod": listed, "pPeriodValid": dict.fromkeys(listed, True)}
        kind, loop = (8, several) if phases[1:] else (1, periods[0])
        chunks["ImageMetadataLV!"] = _variant("SLxExperiment", {"eType": kind, "uLoopPars": loop})
        gaps = [ms for count, ms in phases for _ in range(count)]
        chunks["CustomData|AcqTimesCache!"] = np.cumsum([0.0, *gaps[:-1]]).tobytes()
    for z in set(range(depth)) - {leave_out}:
        chunks[f"ImageDataSeq|{z}!"] = bytes(8) + np.ascontiguousarray(volume[z], "<u2").tobytes()

    def chunk(name, content, room):
        return struct.pack(f"<IIQ{room}s", 0x0ABECEDA, room, len(content), name.encode()) + content

    file, listing = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, content in chunks.items():
        listing += name.encode() + struct.pack("<QQ", len(file), len(content))
        file += chunk(name, content, 4072)
    listing += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(file))
    path.write_bytes(file + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", listing, 32))


def _variant(name, value):
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    head = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        body = b"".join(_variant(*item) for item in value.items())
        sizes = struct.pack("<IQ", len(value), len(head) + 12 + len(body))
        return head + sizes + body + bytes(8 * len(value))
    if isinstance(value, str):
        return head + f"{value}\0".encode("utf-16-le")
    return head + struct.pack({1: "<?", 3: "<I", 6: "<d"}[kind], value)
