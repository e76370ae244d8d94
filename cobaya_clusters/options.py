"""Turn YAML options into model objects, refusing anything unknown."""

import dataclasses
import difflib
import math
import pkgutil
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from .aliases import Array
from .errors import InputError

T = TypeVar("T")


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of `known`, suggesting the nearest."""
    by_lower = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
    choices = ", ".join(sorted(by_lower.values())) or "none"
    return InputError(f"Unknown {what} '{name}'.{hint} The choices are: {choices}.")


def is_off(value: Any) -> bool:
    """Whether an option is switched off, by null, false or none."""
    value = value.get("model", value) if isinstance(value, Mapping) and len(value) == 1 else value
    return value is None or value is False or (isinstance(value, str) and value.lower() == "none")


def number(
    option: str, value: Any, *, above: float = -math.inf, at_most: float = math.inf
) -> float:
    """A finite number in (above, at_most]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"`{option}` must be a finite number, not {value!r}.")
    if not above < float(value) <= at_most:
        limit = f"above {above:g}" if float(value) <= above else f"at most {at_most:g}"
        raise InputError(f"`{option}` must be {limit}, not {value!r}.")
    return float(value)


def numbers(option: str, value: Any) -> Array:
    """A list of numbers, or equally long lists of them, as an array."""
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"`{option}` must hold only numbers, in rows of equal length; "
            "write infinity as .inf and separate entries with commas."
        ) from None


def build(option: str, settings: Any, cls: type[T]) -> T:
    """Make the dataclass `cls` from a mapping, checking its keys and its scalar fields' types."""
    if not isinstance(settings, Mapping):
        raise InputError(f"`{option}` must be a mapping of settings, not {settings!r}.")
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}  # type: ignore[arg-type]
    for key, value in settings.items():
        if key not in fields:
            raise unknown(f"`{option}` setting", key, fields)
        kind = fields[key].type
        if kind in (float, int) or (kind == float | None and value is not None):
            number(f"{option}: {key}", value)
        if kind is int and value != int(value):
            raise InputError(f"`{option}: {key}` must be a whole number, not {value!r}.")
        if kind is bool and not isinstance(value, bool):
            raise InputError(f"`{option}: {key}` must be true or false, not {value!r}.")
    for key, field in fields.items():
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and key not in settings:
            raise InputError(f"`{option}` needs the setting `{key}`.")
    return cls(**settings)


def find_model(
    option: str, value: Any, models: Mapping[str, type[T]]
) -> tuple[type[T], dict[str, Any]]:
    """The class that an option names, as `name` or `{model: name, ...}`, and its settings.

    A name with a dot is the import path of a user's own dataclass.
    """
    settings = dict(value) if isinstance(value, Mapping) else {"model": value}
    name = settings.pop("model", None)
    if not isinstance(name, str):
        raise InputError(
            f"`{option}` must be a model's name, or a mapping with the key `model`. "
            f"The models are: {', '.join(sorted(models)) or 'import paths'}."
        )
    if "." in name:
        try:
            cls = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"`{option}`: cannot import '{name}' ({error}). "
                "Install its module, or put its folder on PYTHONPATH."
            ) from error
        if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
            raise InputError(f"`{option}`: '{name}' must be a dataclass.")
    elif name in models:
        cls = models[name]
    else:
        raise unknown(f"`{option}` model", name, models)
    return cls, settings


def build_model(option: str, value: Any, models: Mapping[str, type[T]]) -> T:
    """Make the model that `find_model` finds."""
    cls, settings = find_model(option, value, models)
    return build(option, settings, cls)
