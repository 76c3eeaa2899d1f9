"""How each kind of program wants a value written."""

import json
import re
import shlex

from graspd.fields import Params, Value
from graspd.runspec import RunSpec

_HYDRA_PREFIXES = {"hydra": "", "hydra_append": "+", "hydra_force": "++"}
_HYDRA_KEYWORDS = ("null", "true", "false", "inf", "nan")


def plain(value: Value) -> str:
    """As Python does, but with no exponent after a minus sign: argparse would take -1e-05 for an option."""
    if isinstance(value, float) and -1e-4 < value < 0:
        from decimal import Decimal

        return format(Decimal(repr(value)), "f")
    return str(value)


def data(value: Value) -> str:
    """JSON that is also YAML 1.1, to which 1e-05 is text and 1.0e-05 a number."""
    text = json.dumps(value, ensure_ascii=False)
    return text.replace("e", ".0e") if isinstance(value, float) and "." not in text else text


def hydra(value: Value) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z_][\w./-]*", value, re.ASCII) and value.lower() not in _HYDRA_KEYWORDS:
        return value
    # Backslashes are escapes only before an interpolation or a quote, the closing one included.
    value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda found: 2 * found[1] + ("\\'" if found[2] else ""), value) + "'"


def arguments(params: Params, run: RunSpec) -> list[str]:
    """The words that `{args}` stands for."""
    words = []
    for name, value in params.items():
        name = _flag(name, run)
        if run.args in _HYDRA_PREFIXES:
            words.append(f"{_HYDRA_PREFIXES[run.args]}{name}={hydra(value)}")
        elif run.args == "plain":
            words.append(f"{name}={plain(value)}")
        elif isinstance(value, bool) and run.booleans != "value":
            words += [f"--{name}"] if value else [f"--no-{name}"] if run.booleans == "negatable" else []
        else:
            words += [f"--{name}", plain(value)] if run.args == "spaced" else [f"--{name}={plain(value)}"]
    return words


def likely_setting(params: Params, run: RunSpec, error: str, output: str) -> str | None:
    """The setting that would spell params as the program wants, going by how its parser refused them."""
    refused = {name: value for name, value in params.items() if f"--{_flag(name, run)}" in error}
    if refused and "--hydra-help" in output:
        return "args: hydra"
    if not run.dashes and any("_" in name and f"--{name.replace('_', '-')}" in output for name in refused):
        return "dashes: true"
    # The words of argparse and of Click.
    takes_no_value = re.search("ignored explicit argument|does not take a value", error)
    if takes_no_value and any(isinstance(value, bool) for value in refused.values()):
        return "booleans: switch"
    return None


def _flag(name: str, run: RunSpec) -> str:
    return name.replace("_", "-") if run.dashes else name


def in_shell(text: str, before: str) -> str:
    """`text` as it must stand in a shell script, after `before`, to stay text."""
    quote = ""
    for token in re.findall(r"\\?.", before, re.DOTALL):
        if quote and (token == quote or (quote == "'" and token.endswith("'"))):
            quote = ""
        elif not quote and token in ("'", '"'):
            quote = token
    word = shlex.quote(text)
    return word if word == text else quote + word + quote


def in_config(value: Value, before: str, after: str) -> str:
    """`value` in a YAML, JSON or TOML file, given the rest of its line on either side."""
    if not isinstance(value, str):
        return data(value)
    if before.count("'") % 2 and "'" in after and not before.count('"') % 2:
        return value.replace("'", "''")
    alone = re.search(r"([:=\[,]|^\s*-|^)\s*$", before) and re.match(r"\s*([,\]}#]|$)", after)
    return data(value) if alone and not before.count('"') % 2 else data(value)[1:-1]
