"""A result as users meet it."""
