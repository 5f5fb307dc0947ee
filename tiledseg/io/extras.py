"""Optional dependencies."""

import importlib
from types import ModuleType

from tiledseg.errors import InputError

# Where a library has no wheels, its extra installs without it.
_LEFT_OUT = {"torch": "on Intel Macs", "pylibCZIrw": "on Intel Macs, and from Python 3.14"}


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = (
            f"{purpose} needs tiledseg's {extra!r} extra ({error}). "
            f'In a clone of tiledseg, run: pip install ".[{extra}]"'
        )
        library = (error.name or "").partition(".")[0]
        if library in _LEFT_OUT:
            message += f". That leaves out {library} {_LEFT_OUT[library]}, for want of wheels"
        raise InputError(message) from error
