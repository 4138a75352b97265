"""Print a pip constraint that pins each requirement of the tests to its lower bound."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [project["optional-dependencies"][name] for name in ("plot", "data", "examples", "test")]
for requirements in (project["dependencies"], *extras):
    print(*(line.replace(">=", "==") for line in requirements if ">=" in line), sep="\n")
