"""The Dask stages, one subpackage each. This is the only layer that schedules work."""
