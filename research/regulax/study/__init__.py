"""What a user writes down: plain frozen values that compute nothing."""
