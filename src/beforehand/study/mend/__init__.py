"""The commands that mend the record, such as `correct`, `erase` and `merge`."""
