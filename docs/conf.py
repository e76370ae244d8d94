"""Sphinx's settings. Build the site with `sphinx-build -W docs site`."""

from cobaya_clusters import __version__ as release  # noqa: F401

project = "cobaya_clusters"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "literal"  # docstrings quote names as Markdown does
autodoc_member_order = "bysource"
autodoc_typehints = "none"
