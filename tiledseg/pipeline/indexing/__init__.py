"""The pass that does not depend on strokes, and the store that keeps its result."""
