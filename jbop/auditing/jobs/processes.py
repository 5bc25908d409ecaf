"""One audit from the processes of a `jax.distributed` job."""

import functools
import json
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import multihost_utils

from jbop._errors import InputError
from jbop.auditing.jobs.streams import PartialAudit


def merge_across_processes(partial: PartialAudit | Callable[[], PartialAudit | None] | None) -> PartialAudit:
    """The partial audits of all processes, merged. Every process must call it, and each gets the same result.

    Groups are matched by their labels, so the processes need not have the same groups. What passes between
    them is `PartialAudit.to_json()`, or an error's message.

    Args:
        partial: This process's `partial_audit`, or None if it has no rows. Better, a function that reads the
            rows and returns either: if it raises, the other processes raise its message too. On CPUs the
            processes must reach this call within 30 s of each other, so do slow work in that function.

    Raises:
        InputError: In every process, if one had bad input, their settings differ, or none has rows.
        RuntimeError: If another process died, came too late or failed in another way. JAX may end this
            process first. There is never a result on part of the rows.

    After `jax.distributed.initialize`, with a `read_chunks` of your own::

        mine = files[jax.process_index() :: jax.process_count()]
        merged = merge_across_processes(lambda: partial_audit(read_chunks(mine), loss="log"))
        print(merged.audit())
    """
    if jax.process_count() == 1 and not jax.distributed.is_initialized():
        raise RuntimeError(
            "call jax.distributed.initialize first, or this process would audit only its own rows"
        )
    # Connect before the reading: JAX allows little time for a first contact, and much more for later ones.
    _gather(np.int32(0))
    try:
        ours = _as_text(partial() if callable(partial) else partial)
    except (Exception, SystemExit) as error:
        is_input = isinstance(error, InputError)
        _exchange({"bad_input": str(error)} if is_input else {"failure": f"{type(error).__name__}: {error}"})
        raise
    messages = _exchange({"partial": ours})
    for process, message in enumerate(messages):
        if "bad_input" in message:
            raise InputError(f"process {process} had bad input: {message['bad_input']}")
        if "failure" in message:
            raise RuntimeError(f"process {process} failed: {message['failure']}")
    parts = [PartialAudit.from_json(message["partial"]) for message in messages if message["partial"]]
    if not parts:
        raise InputError("no process has rows to audit")
    return functools.reduce(PartialAudit.merge, parts)


def _as_text(partial: object) -> str:
    if partial is None:
        return ""
    if not isinstance(partial, PartialAudit):
        raise InputError(f"must be a PartialAudit or None, not {type(partial).__name__}", "partial")
    return partial.to_json()


def _exchange(message: dict[str, str]) -> list[dict[str, str]]:
    """Every process's message, in the order of the processes."""
    text = json.dumps(message).encode()
    longest = int(_gather(np.int32(len(text))).max())
    return [json.loads(row.tobytes()) for row in _gather(np.frombuffer(text.ljust(longest), np.uint8))]


def _gather(array: np.ndarray | np.generic) -> np.ndarray:
    try:
        return multihost_utils.process_allgather(array)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise RuntimeError(
            f"another process died or did not reach this call in time, so there is no result ({error})"
        ) from error
