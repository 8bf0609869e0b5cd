"""What is to be solved: rows, moments, losses, penalties, and the form of the answer. Private."""
