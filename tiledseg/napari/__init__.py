"""The napari plugin: a window on `tiledseg.viewer`."""
