"""Matching groups, explaining models, comparing runs, and the reports that show them."""
