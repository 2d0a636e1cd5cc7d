"""What a study leaves on disk. Only `weights` needs JAX."""
