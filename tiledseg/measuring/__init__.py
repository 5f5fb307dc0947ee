"""From labels to numbers: areas and objects."""
