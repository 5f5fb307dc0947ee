"""Computing a whole result once, and writing every output from it."""
