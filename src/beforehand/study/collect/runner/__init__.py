"""Runs a contract's experiment: which attempt, which jobs, where, and what gets recorded."""
