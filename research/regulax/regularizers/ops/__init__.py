"""Image operations that several methods share."""
