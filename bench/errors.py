"""The benchmark's own failures."""


class BenchError(Exception):
    """A figure cannot be had or cannot be trusted. A missed target is no error."""


class NotPossibleError(BenchError):
    """This machine or user cannot set a case up. It is skipped, with a message."""
