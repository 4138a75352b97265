"""Sphinx configuration. Every page with code is a notebook that runs when the docs build."""

import os

import matplotlib.font_manager  # noqa: F401 (builds the font cache now, so no page reports doing so)

import kelly_cvx

# Anything on stderr fails the build, and on a slow machine a progress bar would appear there.
os.environ["TQDM_DISABLE"] = "1"

project = "kelly_cvx"
copyright = "2027, the kelly_cvx authors"
release = kelly_cvx.__version__

extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build", "jupyter_execute"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "error"
nb_merge_streams = True
nb_code_prompt_show = "Show the answer"
nb_code_prompt_hide = "Hide the answer"

autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

html_theme = "pydata_sphinx_theme"
html_title = "kelly_cvx"
html_show_sourcelink = False
html_sidebars = {"**": []}
html_static_path = ["_static"]
html_css_files = ["wrap.css"]
html_theme_options = {"header_links_before_dropdown": 6, "navbar_align": "left"}


def setup(app):
    """Read the index pages last, since they offer the other pages' executed notebooks."""
    app.connect(
        "env-before-read-docs", lambda _, __, pages: pages.sort(key=lambda page: "index" in page)
    )
