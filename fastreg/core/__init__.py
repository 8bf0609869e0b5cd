"""Validated data, moments, factors, objectives, results and threads. Private."""
