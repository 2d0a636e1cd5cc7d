"""Frozen values, their ranges, and their one serialized form. Nothing here knows a method."""
