"""A trained potential: its parts, its file and its predictions."""
