"""A structure's cell, vacuum and fixed atoms."""
