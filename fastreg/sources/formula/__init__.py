"""Formulas. One is data: it is parsed into a tree of known operations, and never run as code."""
