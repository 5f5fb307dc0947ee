"""The command line: a thin front on the public API, with one module for each command."""
