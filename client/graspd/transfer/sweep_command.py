"""A W&B sweep's command, with its macros, as a `run` section."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from graspd.transfer.draft import Draft
from graspd.transfer.sweep_space import SweepParameter, leaves

_DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]
_STYLES: dict[str, dict[str, str]] = {
    "${args}": {},
    "${args_no_boolean_flags}": {"booleans": "switch"},
    "${args_no_equals}": {"args": "spaced"},
    "${args_no_hyphens}": {"args": "plain"},
    "${args_append_hydra}": {"args": "hydra_append"},
    "${args_override_hydra}": {"args": "hydra_force"},
}
_JSON = {"${args_json}": "{params.json}", "${args_json_file}": "{params.file}"}
_HYDRA = {"${args_append_hydra}", "${args_override_hydra}"}
_PLACEHOLDERS = dict.fromkeys(_STYLES, "{args}") | _JSON
_VARIABLE = re.compile(r"\$\{envvar:([A-Za-z_][A-Za-z0-9_]*)\}")


def convert(draft: Draft, program: str | None, command: list[Any] | None, given: dict[str, SweepParameter]) -> None:
    if not (program or command):
        draft.notes.append("program: the sweep names none, so add a `run` section or give a command after --")
        return
    words = [str(word) for word in command or _DEFAULT]
    styles = sorted(_STYLES.keys() & words)
    if len(styles) > 1:
        draft.refusals.append(f"command: params are spelt in one way, not both {styles[0]} and {styles[1]}")
    if "${program}" in words and not program:
        draft.refusals.append("command: it has ${program}, and the sweep has no program")
    if not _PLACEHOLDERS.keys() & words:
        words.append("${args}")
        draft.notes.append("command: it passed no params, so {args} was added")
    if _HYDRA.intersection(words):
        draft.notes.append("command: values are spelt as Hydra reads them, so None is null and text is quoted")
    if (_HYDRA | _JSON.keys()) & set(words):
        for name, parameter in leaves(given):
            if any(isinstance(value, list | dict) for value in (parameter.value, *(parameter.values or ()))):
                draft.refusals.append(f"parameters.{name}: a list or mapping would reach this command as text")
    draft.notes.append("command: wandb.config is not filled in, so the script has to read its arguments")
    words = list(_expanded(draft, words, program or ""))
    if any(_VARIABLE.search(word) for word in words):
        # Read when the trial starts, as W&B does, so that no secret ends up in the study file.
        draft.notes.append("command: sh fills in ${envvar:...}, and the trial fails where the variable is not set")
        command = ["sh", "-c", " ".join(["exec", *map(_in_script, words)])]
    else:
        command = [_PLACEHOLDERS.get(word) or _literal(word) for word in words]
    draft.document["run"] = {"command": command} | (_STYLES[styles[0]] if styles else {})


def _expanded(draft: Draft, words: list[str], program: str) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "${env}":
            if "=" in following or following.startswith("-"):  # otherwise env only searches PATH
                yield "env"
        elif word in ("${interpreter}", "${program}"):
            yield program if word == "${program}" else "python"
        elif word not in _PLACEHOLDERS and re.search(r"^\$\{.*\}$|\$\{envvar:", _VARIABLE.sub("_", word)):
            draft.refusals.append(f"command: {word} is not one of W&B's macros")
        else:
            yield word


def _literal(text: str) -> str:
    return re.sub(r"(?<!\$)\{[\w.-]+\}", r"{\g<0>}", text)


def _in_script(word: str) -> str:
    if word in _PLACEHOLDERS:
        return _PLACEHOLDERS[word]
    # Split by a pattern with one group, text and variables' names take turns.
    parts = [(index % 2, part) for index, part in enumerate(_VARIABLE.split(word)) if part]
    return "".join(f'"${{{part}?}}"' if is_name else shlex.quote(_literal(part)) for is_name, part in parts) or "''"
