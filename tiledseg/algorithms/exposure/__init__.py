"""Telling whether an image's exposure has changed, and undoing the change."""
