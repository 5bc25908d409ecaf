"""Frozen records that are pytrees."""

import functools
import importlib.util
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")

_TRACED_FIELDS: dict[type, tuple[str, ...]] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass and a pytree. Fields with `metadata={"static": True}` are not traced.

    JAX rebuilds a record without `__post_init__`, whose checks a gradient or a placeholder would fail.
    """
    made: Any = dataclass(frozen=True, eq=False)(cls)
    static = tuple(f.name for f in fields(made) if f.metadata.get("static"))
    traced = tuple(f.name for f in fields(made) if f.name not in static)

    def flatten(self: T) -> tuple[list[Any], tuple[Any, ...]]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in traced]
        return children, tuple(getattr(self, name) for name in static)

    def unflatten(settings: tuple[Any, ...], children: Any) -> T:
        self = object.__new__(made)
        vars(self).update(zip(static + traced, (*settings, *children), strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(made, flatten, unflatten)
    _TRACED_FIELDS[made] = traced
    return made


def allow_flax_checkpoints() -> None:
    """Let `flax.serialization` save the records, if Flax is installed. It knows only the types that it was told of.

    Importing Flax takes a while, so this is left to the functions that start a running state.
    """
    if _has_flax():
        for kind in _TRACED_FIELDS:
            _tell_flax_of(kind)


@functools.cache
def _has_flax() -> bool:
    return importlib.util.find_spec("flax") is not None


@functools.cache
def _tell_flax_of(kind: type) -> None:
    from flax import serialization

    def traced(self: Any) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _TRACED_FIELDS[kind]}

    serialization.register_serialization_state(
        kind,
        lambda self: serialization.to_state_dict(traced(self)),
        lambda self, state: replace(self, **serialization.from_state_dict(traced(self), state)),
    )
