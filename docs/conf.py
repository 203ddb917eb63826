"""Configures the site that scripts/docs builds. The pages are plain Markdown, as GitHub shows."""

import sys
from pathlib import Path

import sparkw2v

sys.path.insert(0, str(Path(__file__).parent))

project = "sparkw2v"
release = sparkw2v.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generate"]
myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3
suppress_warnings = ["misc.highlighting_failure"]  # Pygments' SQL lacks psql's \copy

smartquotes = False  # it would turn a flag's two dashes into one
autodoc_typehints = "none"  # the docstrings give the types in words
default_role = "code"
napoleon_google_docstring = False
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"sparkw2v {release}"
html_copy_source = html_show_copyright = False
