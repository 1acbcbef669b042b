"""The `robustness` section: alternatives to the registered analysis."""
