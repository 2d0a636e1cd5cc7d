"""Scores, intervals and verdicts, as values. Nothing here needs JAX or knows any wording."""
