"""The jobs that users call. Each composes the rooms before it, and adds printing to a plain record."""
