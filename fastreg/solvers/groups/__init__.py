"""Squared loss with a penalty on the norms of groups of columns, across all targets."""
