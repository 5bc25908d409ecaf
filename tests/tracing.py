"""Trace functions anew, without clearing what other tests have compiled."""

import itertools

import jax

# Its value is part of the key of JAX's caches.
_epoch = jax.make_user_context(default_value=0)
_epochs = itertools.count(1)


def traced_anew():
    """A context in which nothing that was traced outside it is found."""
    return _epoch(next(_epochs))
