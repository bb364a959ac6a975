"""Results that a campaign labels for: how sure each is, and which frames would narrow it."""
