"""The losses, one a file. Nothing else branches on which one it has."""
