"""What the kernels of every method stand on: vector lanes, threads and choice of back end."""
