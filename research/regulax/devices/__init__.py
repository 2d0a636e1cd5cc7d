"""Computing runs on devices: compiling, packs, meshes, feeding, and the host's loop."""
