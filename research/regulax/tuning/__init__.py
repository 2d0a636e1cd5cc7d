"""Choosing values and arms from validation results. Nothing here trains or stores a run."""
