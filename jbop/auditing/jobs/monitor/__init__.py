"""Watching a deployed model, batch after batch. `jbop` exports `Monitor`."""

from jbop.auditing.jobs.monitor._monitor import Monitor

__all__ = ["Monitor"]
