"""Optional dependencies."""

import importlib
import platform
from types import ModuleType

from tiledseg.errors import InputError

_NOT_ON_INTEL_MACS = ("torch", "pylibCZIrw")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        is_intel_mac = (platform.system(), platform.machine()) == ("Darwin", "x86_64")
        library = (error.name or "").partition(".")[0]
        if is_intel_mac and library in _NOT_ON_INTEL_MACS:
            raise InputError(
                f"{purpose} needs {library}, which is not made for Intel Macs"
            ) from error
        raise InputError(
            f"{purpose} needs tiledseg's {extra!r} extra ({error}). "
            f'In a clone of tiledseg, run: pip install ".[{extra}]"'
        ) from error
