"""Users' containers become checked rows, classes and groups."""
