"""How few units would have to go to change a verdict."""
