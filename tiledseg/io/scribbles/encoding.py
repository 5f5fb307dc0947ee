"""Text from the two formats that may not state their encoding: Labkit's, and the shapefile."""


def unstated_text(content: bytes) -> str:
    """Decode UTF-8, which other text is hardly ever valid as, or else that of a western Windows."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")
