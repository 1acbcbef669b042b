"""The commands that come before the data: `new`, `check`, `power`, `freeze` and `amend`."""
