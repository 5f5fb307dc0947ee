"""Drawing check points at random, and estimating from their answers."""
