"""The lasso and the elastic net: one path driver over a Gram form and a column form."""
