"""From stored values to the features of each pixel."""
