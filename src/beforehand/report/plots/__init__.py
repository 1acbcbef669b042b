"""The kinds of figure, each laid out once as a `Drawing`."""
