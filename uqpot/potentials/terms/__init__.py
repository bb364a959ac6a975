"""What is added to the networks' energy."""
