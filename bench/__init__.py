"""Benchmarks: one registry of workloads for the race, asv and pytest-benchmark."""
