"""The host side: checked inputs, verdicts, plans and streams. Its public names are exported by `jbop`."""
