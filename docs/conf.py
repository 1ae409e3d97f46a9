"""The site's settings. The pages are plain Markdown, and the build adds the API and the commands to theirs."""

import inspect
import re
import subprocess
import sys
from types import ModuleType

import afield

project = "afield"
release = afield.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = f"afield {release}"
html_show_copyright = False
myst_heading_anchors = 3
smartquotes = False  # they would turn an option's two hyphens into a dash
default_role = "literal"  # docstrings mark code with single backticks
autodoc_typehints = "none"  # the docstrings say what each argument may be
autodoc_member_order = "bysource"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False  # or an entry for several arguments is repeated for each
napoleon_use_rtype = False

ESTIMATOR_METHODS = "fit, predict, predict_proba, decision_function, score"
# What the functions return, which afield does not export.
RESULTS = [
    "evaluation.with_labels.LabelEvaluation",
    "evaluation.without_labels.EstimatedEvaluation",
    "evaluation.without_labels.TotalsEvaluation",
    "evaluation.comparison.result.Comparison",
    "diagnostics.cautions.ModelProblem",
    "diagnostics.records.ColumnFinding",
]


def section(title: str, directives: list[str]) -> str:
    return f"\n## {title}\n\n" + "".join(f"```{{eval-rst}}\n{directive}\n```\n\n" for directive in directives)


def api_reference() -> str:
    """Every name that afield exports, so that a new one needs no entry here."""
    public = {f"afield.{name}": getattr(afield, name) for name in sorted(dir(afield), key=lambda name: name != "fit")}
    functions = [name for name, value in public.items() if inspect.isfunction(value)]
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    estimators = [name for name, value in classes.items() if value.__module__.startswith("afield.learners.")]
    modules = [name for name, value in public.items() if inspect.ismodule(value)]

    others = [name for name in classes if name not in estimators]

    shared = f".. autoclass:: afield.learners.base.Learner\n   :members: {ESTIMATOR_METHODS}"
    return "".join(
        [
            section("Functions", [f".. autofunction:: {name}" for name in functions]),
            section("Classes", [f".. autoclass:: {name}\n   :members:" for name in others]),
            section("Results", [f".. autoclass:: afield.{name}()\n   :members:" for name in RESULTS]),
            section("Estimators", [*(f".. autoclass:: {name}" for name in estimators), shared]),
            *(section(f"`{name}`", module_directives(public[name])) for name in modules),
        ]
    )


def module_directives(module: ModuleType) -> list[str]:
    directives = [f".. automodule:: {module.__name__}"]
    for name, value in vars(module).items():
        is_own = not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
        if name in module.__all__ if hasattr(module, "__all__") else is_own:
            kind = "class" if inspect.isclass(value) else "function"
            directives.append(f".. auto{kind}:: {module.__name__}.{name}")
    return directives


def command_reference() -> str:
    """Typer's Markdown of each command's --help, without its list of the commands."""
    command = [sys.executable, "-m", "typer", "afield.cli", "utils", "docs", "--name", "afield"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.sub(r"^Example: (.*)", r"```sh\n\1\n```", text[text.index("\n## ") :], flags=re.MULTILINE)


GENERATED = {"reference/api": api_reference, "reference/commands": command_reference}


def complete_page(app, name, source):
    if name in GENERATED:
        source[0] += GENERATED[name]()
    # In the repository such a link leads to the API's page. Here it leads to the name, which must then exist.
    source[0] = re.sub(r"\]\([./a-z]*api\.md#", "](#", source[0])


def setup(app):
    app.connect("source-read", complete_page)
