"""What a study's records show, as values. Nothing here needs JAX or knows any wording."""
