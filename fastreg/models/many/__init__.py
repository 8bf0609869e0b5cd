"""Many small fits at once: by group, and in rolling windows."""
