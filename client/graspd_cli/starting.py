"""Commands that help to write a study file."""

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from graspd.errors import Conflict, Invalid

commands = typer.Typer()

_SCHEMA_FILE = "graspd.schema.json"


@commands.command()
def init(file: Annotated[Path, typer.Argument(metavar="[STUDY.yaml]")] = Path("study.yaml")) -> None:
    """Write a commented study file. Beside it goes the JSON Schema that gives editors completion."""
    from graspd.transfer.draft import legal_name

    if file.suffix.lower() not in (".yaml", ".yml"):
        raise Invalid(f"{file}: the file is YAML, so end its name with .yaml")
    name = legal_name(file.resolve().parent.name if file.stem == "study" else file.stem)
    template = files("graspd_cli").joinpath("template.yaml").read_text(encoding="utf-8")
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(re.sub(r"(?m)^name: \S+", f'name: "{name}"', template))
    except FileExistsError:
        raise Conflict(f"{file} exists; name another file") from None
    file.with_name(_SCHEMA_FILE).write_text(_schema_text(), encoding="utf-8")
    print(f"Wrote {file} and {_SCHEMA_FILE}. Edit the first, then try it with: graspd check {file}")


@commands.command()
def schema() -> None:
    """Print the JSON Schema of a study file."""
    print(_schema_text(), end="")


def _schema_text() -> str:
    from graspd.studyfile import study_schema

    return json.dumps(study_schema(), indent=2) + "\n"
