"""The classifier: its terms, and fitting them to strokes."""
