"""The entry point: runs a command, and turns its outcome into an exit status."""

import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from tiledseg.errors import InputError, TiledsegError, with_flags


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return 0 for success, 2 for bad input and 1 otherwise."""
    from tiledseg.cli.parser import build_parser  # It imports numpy, which `run` must precede.

    options = build_parser().parse_args(arguments)
    try:
        # Imported only now, so that --help and usage errors are instant.
        importlib.import_module(f"tiledseg.cli.{options.command}").run(options)
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except TiledsegError as error:
        return _fail(f"error: {error}", 1)
    except OSError as error:
        return _fail(f"error: {error}. Once that is fixed, the same command resumes.", 1)
    except KeyboardInterrupt:
        return _fail("stopped; the same command resumes", 1)
    return 0


def run() -> None:
    """Set the process up as the command's own, run `main`, and exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle BLAS threads would spin.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stop as for Ctrl-C.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What matters is raised as an error.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # Imports make millions of objects, and the work makes few.
    status = main()
    gc.freeze()  # Spares a last walk over all of them.
    sys.exit(status)


def _fail(message: str, status: int) -> int:
    print(f"tiledseg: {with_flags(message)}", file=sys.stderr)
    return status
