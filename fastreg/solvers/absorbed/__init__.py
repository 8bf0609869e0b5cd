"""Factors whose effects are taken out of a problem, so that their levels never become columns."""
