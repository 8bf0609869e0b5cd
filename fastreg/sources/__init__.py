"""Rows that are not one array in memory: streams, Dask collections and table files."""
