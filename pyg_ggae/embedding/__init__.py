"""``embed``, the one-call recipe, and its result."""
