"""The `run` section of a study file: what a worker executes. It never leaves the machine."""

import hashlib
import json
import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictStr, model_validator

from graspd.fields import Duration, Flag, Keyword, Model, Name

ArgsStyle = Literal["flags", "spaced", "plain", "hydra", "hydra_append", "hydra_force", "env", "none"]

# An operator as a word of its own, a redirection that starts a word, or a semicolon that ends one.
_SHELL_OPERATOR = re.compile(r"(?<!\S)(?:(?:&&?|\|\|?|<)(?!\S)|[\d&]?>\S*)|;(?!\S)")
_SHELL_BUILTINS = ("cd", "source", ".", "export")
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it cannot hold a NUL character")
    return text


def _number_as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, int | float) else value


_Text = Annotated[StrictStr, AfterValidator(_without_nul)]
_Word = Annotated[_Text, BeforeValidator(_number_as_text, json_schema_input_type=str | float | bool)]


def _split(command: Any) -> Any:
    if not isinstance(command, str):
        return command
    command = command.replace("\\\n", " ")
    if operator := _SHELL_OPERATOR.search(_QUOTED.sub("_", command)):
        raise _needs_shell(operator[0])
    return shlex.split(command)


def _starts_with_program(words: list[str]) -> list[str]:
    if words[0] in _SHELL_BUILTINS:
        raise _needs_shell(words[0])
    if variable := re.match(r"(\w+)=", words[0]):
        place = "for graspd, which shares those out" if variable[1] == "CUDA_VISIBLE_DEVICES" else "under `run.env`"
        raise ValueError(f"commands run without a shell, so set {variable[1]} {place}")
    return words


def _needs_shell(word: str) -> ValueError:
    return ValueError(f"commands run without a shell, so `{word}` needs a script or sh -c '...'")


def _function(target: str) -> str:
    if not re.fullmatch(r".+:[^\W\d][\w.]*", target):
        raise ValueError("name it as module:function or path/to/script.py:function")
    return target


def _pattern(text: str) -> str:
    try:
        if not re.compile(text).groups:
            raise ValueError("it needs a group, in parentheses, around the number")
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _variable(name: str) -> str:
    if "=" in name:
        raise ValueError("a variable's name cannot hold '='")
    return name


_Command = Annotated[
    list[_Word],
    Field(min_length=1),
    AfterValidator(_starts_with_program),
    BeforeValidator(_split, json_schema_input_type=str | list[_Word]),
]


class RunSpec(Model):
    """What a worker executes for each trial."""

    command: _Command | None = Field(None, description="A program and its arguments, run without a shell.")
    function: Annotated[_Text, AfterValidator(_function)] | None = Field(None, description="module:name")
    cwd: _Text = Field(".", description="Where it runs, from the study file's directory.")
    timeout: Duration | None = None
    args: Annotated[ArgsStyle, Keyword] = Field("flags", description="How params are passed.")
    booleans: Annotated[Literal["value", "switch", "negatable"], Keyword] = "value"
    dashes: Flag = Field(False, description="Spell batch_size as --batch-size.")
    env: dict[Annotated[Name, AfterValidator(_variable)], _Word] = Field(default_factory=dict)
    template: _Text | None = Field(None, description="A config file with placeholders, passed as {config}.")
    metrics: list[Name] = Field(default_factory=list, max_length=100, description="More printed metrics to record.")
    regex: Annotated[_Text, AfterValidator(_pattern)] | None = Field(None, description="Finds metrics in a line.")
    result: _Text | None = Field(None, description="A file of metrics that the command writes.")
    score: Annotated[Literal["last", "best"], Keyword] = "last"

    @property
    def fingerprint(self) -> str:
        """Changes when what is measured may have changed."""
        meaning = self.model_dump(exclude={"timeout", "metrics"}, exclude_defaults=True)
        if self.command and self.command[-1] == "{args}":  # the same as leaving it out
            meaning["command"] = self.command[:-1]
        return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:16]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command and self.function:
            raise ValueError("give a command or a function, not both")
        changed = self.model_dump(include={"args", "booleans", "dashes", "template", "result"}, exclude_defaults=True)
        if self.function and changed:
            raise ValueError(f"`{min(changed)}` is for a command; a function takes a dict and returns its result")
        if self.booleans != "value" and self.args not in ("flags", "spaced"):
            raise ValueError(f"`booleans: {self.booleans}` needs flags, not `args: {self.args}`")
        if self.result and not re.search(r"\{trial\.(dir|number)\}", self.result):
            raise ValueError("`result` needs {trial.dir} or {trial.number}, or trials would read each other's file")
        return self
