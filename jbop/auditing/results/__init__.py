"""Plain records of results, and their JSON."""
