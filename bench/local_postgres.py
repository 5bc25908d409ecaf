"""A PostgreSQL server on this machine alone, for the tests."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def server_programs() -> Path:
    """The folder of `pg_ctl`, which Debian and Ubuntu keep off the path."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found is None:
        raise SystemExit(
            "The tests need PostgreSQL's server: `apt install postgresql` or `brew install postgresql`, "
            "or put its pg_ctl on the PATH."
        )
    return Path(found).resolve().parent


@contextmanager
def local_postgres() -> Iterator[dict[str, Any]]:
    """The keywords that connect to a new server. It listens only on the loopback address, and is deleted after use."""
    programs = server_programs()
    owner = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    password = secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, *arguments: str) -> None:
            command = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        secret = Path(folder, "password")
        secret.write_text(password)
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(secret, owner)
        login = "--username=jbop", "--pwfile=password", "--auth=scram-sha-256"
        run("initdb", *login, "--encoding=UTF8", "--locale=C", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={settings}")
        try:
            yield {
                "host": "127.0.0.1",
                "port": port,
                "user": "jbop",
                "password": password,
                "database": "postgres",
            }
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


if __name__ == "__main__":
    server_programs()
