"""The algorithms, as plain functions. Private."""
