"""X, one layout a file. Nothing above this layer needs to know which one it has. Private."""
