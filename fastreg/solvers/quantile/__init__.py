"""A loss that is linear on each side of a corner, with an L1 penalty: a linear program."""
