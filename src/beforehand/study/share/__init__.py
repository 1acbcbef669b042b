"""The commands that serve reviewers: `export`, `bundle` and `verify`."""
