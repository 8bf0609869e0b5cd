"""Models on the named columns of a table."""
