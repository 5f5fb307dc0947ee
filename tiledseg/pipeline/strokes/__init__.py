"""Scribbles on the chunks of an image, and the pixels under them that train a solver."""
