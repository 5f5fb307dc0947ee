"""Numbers and ranges as users type them."""

NUMBER_LIST = r"\s*\d{1,6}(-\d{1,6})?\s*(,\s*\d{1,6}(-\d{1,6})?\s*)*"


def numbers_in(text: str) -> list[int]:
    """Return the numbers of a `NUMBER_LIST`, such as ``0,2,10-19``."""
    spans = [part.split("-") for part in text.split(",")]
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]
