"""The lasso and the elastic net, on a Gram matrix or on the columns."""
