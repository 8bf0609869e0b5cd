"""The linear models, each beside its cross-validated form."""
