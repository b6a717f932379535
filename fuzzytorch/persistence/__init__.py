"""Model files: one safetensors file with JSON metadata."""
