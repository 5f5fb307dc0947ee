"""XML from users' files."""

from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from tiledseg.errors import InputError


def parse_xml(content: str | bytes, name: str) -> Element:
    """Return the root element. Entities can expand without end, so they are refused."""
    try:
        return ElementTree.fromstring(content)
    except DefusedXmlException as error:
        raise InputError(f"{name} defines XML entities, which are not read") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not valid XML; is it truncated? ({error})") from error
