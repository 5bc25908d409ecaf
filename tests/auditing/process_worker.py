"""One of the two processes of `test_processes.py`. It prints what each case gave, as a line of JSON."""

import json
import os
import signal
import sys

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import jbop
from examples.two_processes import join

ROWS, SPLIT, GROUPS = 1001, 300, 3


def table():
    """The first process has the groups 0 and 1, and the second 2 and 1, in that order."""
    rng = np.random.default_rng(0)
    ids = np.r_[0, rng.integers(0, 2, SPLIT - 1), 2, rng.integers(1, 3, ROWS - SPLIT - 1)]
    return *rng.exponential(size=(2, ROWS)), ids


def reduce(rows, **options):
    generic, personalized, ids = (column[rows] for column in table())
    return jbop.partial_audit(
        [(None, generic, personalized, np.array(list("zéa"))[ids])], loss=None, **options
    )


def cases(process):
    mine = slice(SPLIT, None) if process else slice(SPLIT)
    values, _, ids = table()
    mesh = jax.make_mesh((jax.device_count(),), ("rows",))

    def merged(partial):
        return jbop.merge_across_processes(partial).audit().to_dict()

    def unless_second(then):
        return merged(then if process else lambda: reduce(mine))

    def moments(values, ids):
        result = jax.device_get(jbop.stats.sharded_group_moments(values, ids, GROUPS, mesh=mesh))
        return [result.count.tolist(), result.mean.tolist(), result.variance.tolist()]

    def own_rows(column):
        padded = np.pad(column[mine], (0, 702 - len(column[mine])), constant_values=-1)
        return jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec("rows")), padded)

    return {
        "uneven": lambda: merged(reduce(mine)),
        "none": lambda: unless_second(None),
        "empty chunk": lambda: unless_second(lambda: reduce(slice(0))),
        "nobody": lambda: merged(None),
        "bad input": lambda: unless_second(lambda: jbop.partial_audit([([1], [7], [0], [0])], loss="log")),
        "wrong type": lambda: unless_second("part.json"),
        "exception": lambda: unless_second(lambda: 1 / 0),
        "settings": lambda: unless_second(lambda: reduce(mine, missing="drop")),
        "global arrays": lambda: moments(own_rows(values), own_rows(ids)),
        "whole table": lambda: moments(values, ids),
        "bootstrap": lambda: jbop.stats.sharded_bootstrap_means(
            jax.random.key(0), values, ids, GROUPS, 8, mesh=mesh
        ).tolist(),
        "own rows as the table": lambda: moments(values[mine], ids[mine]),
        "killed": lambda: unless_second(lambda: os.kill(os.getpid(), signal.SIGKILL)),
    }


if __name__ == "__main__":
    _, _, port, _, process = sys.argv
    jax.config.update("jax_num_cpu_devices", 2)
    join(int(process), int(port))
    for name, case in cases(int(process)).items():
        try:
            outcome = case()
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}"
        print("\n" + json.dumps({name: outcome}), flush=True)
    # A normal exit would wait out the dead process's heartbeat.
    os._exit(0)
