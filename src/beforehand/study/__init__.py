"""The `Study` class, and its commands, grouped by when a researcher needs them."""
