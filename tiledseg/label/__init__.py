"""From a frame and a predictor to a value for each pixel, one tile at a time."""
