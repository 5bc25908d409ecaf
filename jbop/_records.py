"""Frozen records that are pytrees."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")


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
    return made
