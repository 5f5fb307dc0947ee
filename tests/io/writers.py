"""Files in formats that no library here writes. Each is read back by the format's own library."""

import struct

import numpy as np


def write_lif(path, volume, metres):
    """A uint8 ``(z, y, x)`` stack."""
    steps = zip((3, 2, 1), volume.shape, volume.strides, metres, strict=True)
    dimensions = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{size}" Origin="0" '
        f'Length="{step * (size - 1)}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for axis, size, stride, step in steps
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="file"><Children><Element Name="stack">'
        '<Data><Image><ImageDescription><Channels><ChannelDescription DataType="0" ChannelTag="0" '
        'Resolution="8" NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" LUTName="Gray" '
        'IsLUTInverted="0" BytesInc="0" BitInc="0"/></Channels>'
        f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{volume.size}" MemoryBlockID="MemBlock_1"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 34, 0x2A, volume.size, 0x2A, 10)
    path.write_bytes(header + block + "MemBlock_1".encode("utf-16-le") + volume.tobytes())


def write_nd2(path, volume, micrometres, leave_out=None):
    """A uint16 ``(z, y, x)`` stack, perhaps without one of its frames."""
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
