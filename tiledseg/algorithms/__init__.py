"""Arrays in, arrays out: the mathematics, with no Dask and no files.

Every per-pixel function takes three spatial axes, ``(z, y, x)``; a flat image has one plane.
"""
