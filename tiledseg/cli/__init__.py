"""The command line: a thin front on the pipeline, with one module for each command."""
