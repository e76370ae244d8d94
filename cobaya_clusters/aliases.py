"""Type aliases shared by the whole package."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
#: Parameter values by name, without any likelihood's prefix; "h"; and the "cosmology".
Values = Mapping[str, Any]
