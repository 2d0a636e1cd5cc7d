"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input: the command line prints the message alone, and exits with status 2."""
