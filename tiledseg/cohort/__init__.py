"""Applying a model to many images, and reviewing the folder that results."""
