"""Orr's regularized designs. Import their functions from `rbfjax.classic`."""
