"""Failures that users see as one message and an exit status, without a traceback."""


class MpidoError(Exception):
    """The run failed for a known reason."""

    exit_status = 1


class InputError(MpidoError):
    """The input is wrong. The message names the file, the place and the cause."""

    exit_status = 2


class Stopped(MpidoError):
    """The run stopped early and left a checkpoint."""

    exit_status = 75


class Diverged(MpidoError):
    """A model's state stopped being finite. All the ranks that share it raise this together."""
