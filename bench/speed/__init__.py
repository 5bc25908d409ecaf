"""One benchmark to a module, each beside its peers."""
