"""Convert the units that a table states."""

import re

import numpy as np

from ..aliases import Array

_SPELLINGS = {
    r"(?:sq\.?|square)[ _]*(deg|arcmin|arcsec)[a-z]*\.?": r"\g<1>2",
    r"\bdeg(?:rees?|s)?(?![a-z])": "deg",
    r"\brad(?:ians?)?\b": "rad",
    r"\bsteradians?\b": "sr",
    r"\b(?:m_?\{?\\?(?:sun|odot|sol|solar)\}?|solmass)(?![a-z])": "solMass",
    r"\b(?:littleh|h_?100)\b": "h",
    r"²": "2",
    r"[${}]": "",
    r"^(?:\[(.*)\]|log(?:10)?[ (]([^()]*)\)?)$": r"dex(\1\2)",
}


def convert(values: Array, stated: str, wanted: str, h: float | None = None) -> Array:
    """`values` in the unit `wanted`. Units may hold powers of h. A ValueError says why not."""
    from astropy import units

    text = stated.strip()
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text, flags=re.IGNORECASE)
    if logarithmic := re.fullmatch(r"dex\((.*)\)", text):
        with np.errstate(over="ignore"):
            values, text = 10.0**values, logarithmic[1]
    try:
        # astropy takes h for the hour, which no column here is measured in.
        ratio = units.Unit(text if re.search("[a-z]", text) else text.lower()) / units.Unit(wanted)
        power = dict(zip(ratio.bases, ratio.powers, strict=True)).get(units.hour, 0)
        factor = (ratio / units.hour**power).to("")
    except (ValueError, TypeError):
        raise ValueError(f"is in '{stated}', which cannot be converted to {wanted}") from None
    if power and h is None:
        raise ValueError(f"is in '{stated}', so `h` is needed to convert it to {wanted}")
    return values * factor * (h or 1.0) ** power
