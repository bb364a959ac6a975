"""Readers of files of structures, and what they share."""
