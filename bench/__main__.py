"""Run the speed benchmarks, each in its own process: `python -m bench [NAME ...]`."""

import argparse
import subprocess
import sys
from pathlib import Path

available = sorted(path.stem for path in (Path(__file__).parent / "speed").glob("[!_]*.py"))
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of: {', '.join(available)} (default: all)")
for name in parser.parse_args().names or available:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"bench.speed.{name}"], check=True)
