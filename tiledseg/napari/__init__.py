"""The napari plugin. Only `widget` and `layers` import napari or Qt; the rest is plain Python."""
