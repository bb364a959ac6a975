"""Other tools' training sets."""
