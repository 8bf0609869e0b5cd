"""Figures that are no race: start-up, memory, overheads, files and a cluster."""
