"""Models as versioned JSON: the schema, and the readers of older versions. Private."""
