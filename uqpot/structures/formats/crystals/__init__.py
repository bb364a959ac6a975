"""Files that hold a structure and no labels."""
