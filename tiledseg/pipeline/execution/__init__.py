"""Running tasks on Dask, and the folders and memory that they use."""
