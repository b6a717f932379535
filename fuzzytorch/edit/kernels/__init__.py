"""Edit distance kernels: each recurrence is written once, in `formulas`."""
