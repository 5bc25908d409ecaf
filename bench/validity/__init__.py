"""How often an audit is wrong, by simulation: `python -m bench.validity`."""
