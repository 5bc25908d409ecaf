"""`python -m jbop` is the `jbop` command."""

from jbop.app.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
