"""Choosing what to label, and campaigns that label it."""
