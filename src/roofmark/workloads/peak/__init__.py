"""A device's roofs, as benchmark cases."""
