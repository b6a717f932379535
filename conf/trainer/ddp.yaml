# Start with torchrun.
distributed: true
