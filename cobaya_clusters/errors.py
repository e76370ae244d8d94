"""The two failures that are not bugs."""


class InputError(ValueError):
    """A mistake in options or data. The message names the place, the cause and the remedy."""


class UnphysicalError(ValueError):
    """Parameter values for which the model is undefined; a likelihood turns this into -inf."""
