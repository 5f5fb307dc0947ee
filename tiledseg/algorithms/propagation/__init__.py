"""From scribbled pixels to class scores for each representative."""
