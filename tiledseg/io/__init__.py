"""Users' files, behind three interfaces: `image.Image`, `scribbles.Scribbles`, `outputs.Format`."""
