"""The estimators. Import them from ``fastreg``."""
