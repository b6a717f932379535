"""The solver's row-by-row work. Each formula is written once, in `formulas`."""
