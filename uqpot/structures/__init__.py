"""Labelled structures: reading them and splitting them."""
