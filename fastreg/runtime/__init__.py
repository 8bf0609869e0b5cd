"""Threads, machine limits, progress, errors, arguments and files. No mathematics. Private."""
