"""Pure functions of Runs."""
