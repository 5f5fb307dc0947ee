"""The napari plugin. `session` and all that it imports are plain Python, without napari or Qt."""
