"""The state of a viewer, without any window: drawing, solving and exporting."""
