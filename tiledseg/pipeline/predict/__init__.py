"""From ids and strokes to a value for each pixel, one tile at a time."""
