"""The Dask stages and the index store: the only layer that schedules work."""
