"""The error that the command line reports as bad input."""


class InputError(Exception):
    """Something the user can put right. The message names the file, the place and the cause."""
