"""The viewer in a web browser: a Tornado server beside the data, and the page that it serves."""
