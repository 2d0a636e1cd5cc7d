"""Training as pure functions, and the host loop that drives them."""
