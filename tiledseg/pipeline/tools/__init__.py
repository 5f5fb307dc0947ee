"""Services for the command line and the viewer."""
