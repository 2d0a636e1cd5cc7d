"""From a study to its records: planning, tuning, packs, workers, meshes and Slurm."""
