"""The benchmark's own failure."""


class BenchError(Exception):
    """A figure cannot be had or cannot be trusted. A missed target is no error."""
