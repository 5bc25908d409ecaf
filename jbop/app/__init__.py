"""The command line, file reading and plots. Importing this package loads none of them."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["cli", "plots"])
__all__: list[str] = []
