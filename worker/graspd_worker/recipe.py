"""Turns a `run` section and a trial's params into a command line, an environment and files."""

import difflib
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from os.path import expanduser
from pathlib import Path

from graspd.errors import Invalid
from graspd.fields import Params, Value
from graspd.runspec import RunSpec
from graspd.spec import StudySpec
from graspd.wire import Assignment
from graspd_worker import spelling

# ${HOME} is left to the shell, and {{x}} is a literal {x}.
_PLACEHOLDER = re.compile(r"(?<!\$)(?:\{(\{[^{}\n]+\})\}|\{([^{}\n]+)\})")
_VARIABLE = re.compile(r"\$(?:[A-Z_][A-Z\d_]+|\{[A-Z_][A-Z\d_]+\})")
_ALL_PARAMS = {"args", "params.json", "params.file"}
_BUILT_IN = {*_ALL_PARAMS, "config", "python", "trial.number", "trial.seed", "trial.dir", "trial.result"}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_DATA_SUFFIXES = {".yaml", ".yml", ".json", ".toml"}


@dataclass(frozen=True)
class Launch:
    """All that one attempt is given."""

    assignment: Assignment
    directory: Path
    log: Path
    result: Path
    argv: list[str]
    env: dict[str, str]
    files: dict[Path, str] = field(default_factory=dict)

    def prepare(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        for path, text in self.files.items():
            path.write_text(text, encoding="utf-8")


def study_directory(root: Path, name: str, id: str) -> Path:
    return root.absolute() / f"{name}-{id}"


def log_file(study: Path, number: int) -> Path:
    """Beside the trial's directory, since some programs insist that their output directory be empty."""
    return study / f"{number}.log"


class Recipe:
    """Raises Invalid for whatever would go wrong with every trial."""

    def __init__(self, run: RunSpec, spec: StudySpec, base: Path, cwd: Path | None = None) -> None:
        self.run = run
        self.cwd = (cwd or base / expanduser(run.cwd)).resolve()
        self._space = spec.space
        self._words = [expanduser(word) if word.startswith("~/") else word for word in run.command or ()]
        if not (run.command or run.function):
            raise Invalid("there is nothing to run: give the study a `run` section, or put a command after --")
        if not self.cwd.is_dir():
            raise Invalid(f"run.cwd: {self.cwd} is not a directory")
        if run.score == "best" and len(spec.objective) > 1:
            raise Invalid("run.score: with several objectives no step is the best one")
        self._template = _read_template(base / expanduser(run.template)) if run.template else ""
        self._used = set(self._placeholders())
        if bool(run.template) != ("config" in self._used - self._space.keys()):
            raise Invalid("run.template and the placeholder {config}, which is the rendered file, need each other")
        passes_all = run.function or run.args in ("env", "none") or self._used & _ALL_PARAMS
        if not passes_all and not self._used & self._space.keys():
            self._words.append("{args}")
            passes_all = True
        self.warnings = list(self._slips(spec, passes_all=bool(passes_all)))

    def _slips(self, spec: StudySpec, *, passes_all: bool) -> Iterator[str]:
        """What looks like a slip, though it may be meant."""
        if not passes_all and (unused := [name for name in self._space if name not in self._used]):
            yield f"The command is never given {', '.join(unused)}"
        has_shell = any(Path(word).name in _SHELLS for word in self._words)
        if not has_shell and (variable := _VARIABLE.search(" ".join(self._words))):
            yield f"The command gets {variable[0]} as it is written; sh -c '...' would fill it in"
        if self.run.env.get("CUDA_VISIBLE_DEVICES"):
            yield "run.env gives every trial the same GPUs; set CUDA_VISIBLE_DEVICES for graspd, which shares those out"
        if spec.confirm and self.run.command and "trial.seed" not in self._used:
            yield "The command is never given {trial.seed}; under a fixed seed, confirm cannot spot luck"

    def launch(self, assignment: Assignment, study: Path) -> Launch:
        run, params, number = self.run, assignment.params, assignment.number
        paths = {
            "trial.dir": study / str(number),
            "trial.result": study / f"{number}.{assignment.attempt}.result.json",
            "params.file": study / f"{number}.params.json",
            "config": study / f"{number}.config{Path(run.template or '').suffix}",
        }
        as_json = "{" + ", ".join(f"{json.dumps(name)}: {spelling.data(each)}" for name, each in params.items()) + "}"
        words = spelling.arguments(params, run)
        values: dict[str, Value] = {
            **{name: str(path) for name, path in paths.items()},
            "trial.number": number,
            "trial.seed": assignment.seed,
            "python": sys.executable,
            "args": shlex.join(words),
            "params.json": as_json,
            **{name: value for name, value in params.items() if name in self._space and name != "args"},
        }
        if missing := self._used - values.keys():
            raise Invalid(f"{{{min(missing)}}} has no value in trial {number}; the study has been edited")
        result = self.cwd / _fill(run.result, values) if run.result else paths["trial.result"]
        env = {
            "GRASPD_TRIAL_NUMBER": str(number),
            "GRASPD_TRIAL_SEED": str(assignment.seed),
            "GRASPD_TRIAL_DIR": str(paths["trial.dir"]),
            "GRASPD_TRIAL_RESULT": str(result),
            **self._params_as_variables(params),
            **{name: _fill(text, values) for name, text in run.env.items()},
        }
        files = {paths["params.file"]: as_json + "\n"} if "params.file" in self._used else {}
        if run.template:
            files[paths["config"]] = _fill(self._template, values, self._in_template)
        argv = list(self._argv(values, words))
        return Launch(assignment, paths["trial.dir"], log_file(study, number), result, argv, env, files)

    def command_line(self, launch: Launch) -> str:
        """What to type in a shell to run it again."""
        argv, trial = launch.argv, launch.assignment
        if function := self.run.function:
            argv = [sys.executable, "-m", "graspd_worker.call", function, json.dumps(trial.params), str(trial.seed)]
        own = [f"{name}={value}" for name, value in launch.env.items() if not name.startswith("GRASPD_TRIAL_")]
        line = shlex.join(["env", *own, *argv] if own else argv)
        return line if self.cwd == Path.cwd() else f"cd {shlex.quote(str(self.cwd))} && {line}"

    @property
    def variables(self) -> set[str]:
        """Variables that the program must not inherit, as an inactive parameter is absent."""
        return set(self._space) if self.run.args == "env" else set()

    def _params_as_variables(self, params: Params) -> dict[str, str]:
        if self.run.args != "env":
            return {}
        # Or a coordinator could set LD_PRELOAD.
        if unknown := params.keys() - self._space.keys():
            raise Invalid(f"the study has a new parameter, {min(unknown)}; restart the worker with the current file")
        return {name: spelling.plain(value) for name, value in params.items()}

    def _argv(self, values: dict[str, Value], words: list[str]) -> Iterator[str]:
        in_shell = False
        for previous, word in zip(["", *self._words], self._words, strict=False):
            in_shell |= Path(previous).name in _SHELLS
            if word == "{args}":
                yield from words
            elif in_shell and re.fullmatch(r"-[a-z]*c", previous):
                yield _fill(word, values, _in_script)
            elif self.run.args.startswith("hydra") and re.fullmatch(r"[^-=][^=]*=\{[^{}]+\}", word):
                yield _fill(word, values, lambda value, _: spelling.hydra(value))
            else:
                yield _fill(word, values)

    def _in_template(self, value: Value, found: re.Match[str]) -> str:
        if Path(self.run.template or "").suffix.lower() not in _DATA_SUFFIXES or found[2] == "params.json":
            return spelling.plain(value)
        before, after = found.string[: found.start()], found.string[found.end() :]
        return spelling.in_config(value, before.rpartition("\n")[2], after.partition("\n")[0])

    def _placeholders(self) -> Iterator[str]:
        texts = [
            *(("command", word) for word in self._words),
            *((f"env.{name}", text) for name, text in self.run.env.items()),
            ("template", self._template),
            ("result", self.run.result or ""),
        ]
        known = _BUILT_IN | self._space.keys()
        for key, text in texts:
            for found in _PLACEHOLDER.finditer(text):
                name = found[2]
                if name in self._space and self._space[name].when:
                    raise Invalid(f"run.{key}: {{{name}}} has no value when {name} is inactive; pass it with {{args}}")
                if name in known:
                    yield name
                elif name and re.fullmatch(r"[^\W\d][\w.-]*", name):
                    # Other braces may be the program's own, as in awk or an f-string.
                    likely = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
                    if likely or name.startswith("trial.") or text == found[0] or text.endswith(f"={found[0]}"):
                        hint = f"did you mean {{{likely[0]}}}?" if likely else f"{{{found[0]}}} passes it as it is"
                        raise Invalid(f"run.{key}: {found[0]} is not a parameter or a placeholder; {hint}")


def _in_script(value: Value, found: re.Match[str]) -> str:
    before = found.string[: found.start()]
    if found[2] == "args":
        return " ".join(spelling.in_shell(word, before) for word in shlex.split(str(value)))
    return spelling.in_shell(spelling.plain(value), before)


def _fill(
    text: str,
    values: dict[str, Value],
    spell: Callable[[Value, re.Match[str]], str] = lambda value, _: spelling.plain(value),
) -> str:
    """In one pass, so that a value which looks like a placeholder stays as it is."""

    def replace(found: re.Match[str]) -> str:
        if found[1]:
            return found[1] if re.fullmatch(r"\{[\w.-]+\}", found[1]) else found[0]
        return spell(values[found[2]], found) if found[2] in values else found[0]

    return _PLACEHOLDER.sub(replace, text)


def _read_template(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Invalid(f"run.template: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Invalid(f"run.template: {path} is not UTF-8 text") from None
