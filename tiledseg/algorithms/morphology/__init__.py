"""Work on finished labels: components, clean-up, splitting, outlines and halving."""
