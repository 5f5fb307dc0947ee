"""Optional dependencies."""

import importlib
from types import ModuleType

from tiledseg.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs tiledseg's {extra!r} extra ({error}). "
            f"In tiledseg's checkout, run: pip install '.[{extra}]'"
        ) from error
