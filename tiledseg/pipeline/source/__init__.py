"""An image as tasks read it: in chunks with their halo, grouped into tiles."""
