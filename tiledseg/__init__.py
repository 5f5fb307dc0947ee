"""Draw a few strokes on an image too large for memory, and get every pixel labelled."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi are imported on first use, so that `tiledseg --help` does not wait for
# numba, zarr and Dask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
