"""`explain`, its result, and the ways to show it."""
