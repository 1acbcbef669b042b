"""The commands that show a study: `report` and `status`."""
