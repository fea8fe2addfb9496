"""`function`: arguments, shared state, updates and modes."""
