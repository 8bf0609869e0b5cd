"""Functions of the columns, and a linear model on them."""
