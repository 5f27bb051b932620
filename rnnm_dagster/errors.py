"""Errors whose message is written for the user, and is shown without a traceback."""


class RnnmError(Exception):
    """Something that the user can put right. The message says where, what and what to do."""


class InputError(RnnmError, ValueError):
    """Data or settings that cannot be used as they are."""
