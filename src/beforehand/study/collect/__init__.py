"""The commands that record data: `add`, `run`, `grade` and `label`."""
