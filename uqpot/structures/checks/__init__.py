"""What is told by comparing frames with one another."""
