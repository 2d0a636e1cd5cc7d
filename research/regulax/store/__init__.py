"""What a study leaves on disk. Only arrays, weights and checkpoints need JAX."""
