"""The `fuzzytorch` command: one file a subcommand."""
