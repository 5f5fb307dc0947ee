"""From an image to each pixel's representative, in tasks on Dask."""
