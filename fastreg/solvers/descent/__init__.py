"""Descent on any smooth function: gradient descent, BFGS and L-BFGS."""
