"""The one route from options to a result, and the indexes and models along it."""
