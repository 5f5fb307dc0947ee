"""The features that an index is built from, behind one interface."""
