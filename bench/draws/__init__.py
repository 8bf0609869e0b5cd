"""The random sweep: problems that nobody chose."""
