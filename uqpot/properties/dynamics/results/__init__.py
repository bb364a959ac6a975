"""What is measured on the runs: one module for each group of properties."""
