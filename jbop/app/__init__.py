"""The command line, file reading and plots. Importing this package loads none of them."""

__all__: list[str] = []
