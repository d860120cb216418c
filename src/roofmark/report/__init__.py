"""Presents a Run. Never measures."""
