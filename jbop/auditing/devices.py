"""Where the host's own JAX work runs."""

import functools
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax


@contextmanager
def on_audit_device() -> Iterator[None]:
    """Run on the CPU, unless the caller has chosen a device with `jax.default_device`.

    The rows are in the host's memory, and JAX takes 75% of a GPU's memory for its first array there.
    """
    with jax.default_device(audit_device(jax.default_device.value)), jax.transfer_guard("allow"):
        yield


def is_on_gpu(column: Any) -> bool:
    """Whether it is a JAX array that lies wholly on this process's GPUs."""
    if not isinstance(column, jax.Array) or not column.is_fully_addressable:
        return False
    return all(device.platform == "gpu" for device in column.devices())


def refuse_if_forked() -> None:
    """Call it before each piece of work for a device. A fork has none of JAX's threads, and would wait for them."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "this process was forked from one that had run an audit, and JAX would hang here; start workers with "
            'multiprocessing.get_context("spawn")'
        )


@functools.cache
def _first_process() -> int:
    return os.getpid()


def audit_device(chosen: Any) -> Any:
    """`chosen` is a device, the name of a platform, or None."""
    if chosen is not None and getattr(chosen, "platform", chosen) != "tpu":
        return chosen
    if chosen is not None:
        warnings.warn(
            "an audit needs float64, which a TPU only emulates, so it runs on the CPU", stacklevel=1
        )
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out, and that is the caller's choice too
        if jax.default_backend() == "tpu":
            raise RuntimeError("an audit needs float64: add cpu to JAX_PLATFORMS, as in 'tpu,cpu'") from None
        return None
