"""What every piece of a model has in common."""

from collections.abc import Iterable, Mapping


class Part:
    """A piece of the model: a selection, a mass function, a profile, a probe.

    A part is a dataclass whose fields are its settings. Its methods receive `values`, which holds
    the parameters that it declares here, "h", and the `LinearCosmology` as "cosmology".
    """

    @property
    def parameters(self) -> Mapping[str, str]:
        """The LaTeX label of each parameter that the user must fix or sample, by name."""
        return {}

    @property
    def cosmological(self) -> tuple[str, ...]:
        """Parameters of the Boltzmann code, given or derived, that it reads: "w" or "ns", say."""
        return ()


def parameters_of(parts: Iterable[Part | None]) -> dict[str, str]:
    """The parameters of all these parts. Parts that declare the same name share its value."""
    # A user's piece need not derive from `Part`.
    return dict(item for part in parts for item in getattr(part, "parameters", {}).items())


def cosmological_of(parts: Iterable[Part | None]) -> tuple[str, ...]:
    """The cosmological parameters that any of these parts reads."""
    return tuple(
        dict.fromkeys(name for part in parts for name in getattr(part, "cosmological", ()))
    )
