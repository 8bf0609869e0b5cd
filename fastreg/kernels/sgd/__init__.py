"""The kernels of the online learner: its state, its step, and the readers of dense and sparse rows."""
