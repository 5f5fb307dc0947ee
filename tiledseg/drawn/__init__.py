"""What users draw, placed on the chunks of an image: strokes, edits and regions."""
