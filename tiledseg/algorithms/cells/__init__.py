"""Parting objects that touch, and measuring them."""
