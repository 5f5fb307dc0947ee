"""Scoring a result against truth."""
