"""The kinds of descriptor, each with its options and its fit."""
