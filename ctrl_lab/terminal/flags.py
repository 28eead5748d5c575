"""Flags for the fields of a settings model, so that the command line has no definitions of its own."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import make_dataclass
from typing import Annotated, Any, get_origin

from tyro.conf import UseAppendAction, arg

from agents.settings import Settings
from ctrl_envs.files import unless_ambiguous

Words = Annotated[tuple[list[str], ...], UseAppendAction, arg(help_behavior_hint="")]
"""A flag that takes several words, and may be repeated."""


def flags_of(model: type[Settings], *left_out: str) -> type:
    """Values stay text for the model to check, and a flag that is left out overrides no file."""
    fields = []
    kind: Any
    empty: Any
    for name, field in model.model_fields.items():
        if name in left_out:
            continue
        hint, metavar = "", name.upper()
        if get_origin(field.annotation) in (list, dict):
            kind, empty = Words, ()
            metavar = "KEY=VALUE[,VALUE...]..." if name == "set" else f"{metavar}..."
        elif field.annotation is bool:
            kind, empty = bool, False
        else:
            kind, empty = str | None, None
            if field.default is not None and not field.is_required():
                hint = f"(default: {field.default})"
        about = arg(metavar=metavar, help=field.description, help_behavior_hint=hint)
        fields.append((name, Annotated[kind, about], empty))
    return make_dataclass(model.__name__, fields)


def joined(words: Words) -> list[str]:
    """The words of a flag that may have been given several times."""
    return [*group for group in words]


def given(flags: Any) -> dict[str, Any]:
    values = {name: value for name, value in vars(flags).items() if value}
    keys = {name: joined(value) if isinstance(value, tuple) else value for name, value in values.items()}
    return keys | ({"set": parse_settings(keys["set"])} if "set" in keys else {})


def parse_settings(pairs: Iterable[str]) -> dict[str, list[Any]]:
    """`key=a,b`, `key=[a,b]` and a repeated key all sweep. Values read as in TOML, or else as text."""
    sweeps: dict[str, list[Any]] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals and text):
            raise ValueError(f"--set takes KEY=VALUE, not {pair!r}.")
        decimal_comma = re.fullmatch(r"\d+,0\d+", text)
        thousands = key.endswith("trials") and re.fullmatch(r"\d{1,3}(,\d{3})+", text)
        if decimal_comma or thousands:
            raise ValueError(
                f"--set {pair} is ambiguous. Write a number as 8192 or 0.05, and a sweep as [{text}]."
            )
        values = _value(text) if text.startswith("[") else text
        if not isinstance(values, list):
            values = [_value(part.strip()) for part in text.strip("[]").split(",")]
        sweeps.setdefault(key, []).extend(values)
    return sweeps


def single_values(pairs: Iterable[str]) -> dict[str, Any]:
    sweeps = parse_settings(pairs)
    if any(len(values) != 1 for values in sweeps.values()):
        raise ValueError("give one value for each option.")
    return {key: value for key, [value] in sweeps.items()}


def _value(text: str) -> Any:
    try:
        line = f"value = {text.lower() if text in ('True', 'False') else text}"
        return tomllib.loads(line, parse_float=unless_ambiguous)["value"]
    except tomllib.TOMLDecodeError:
        return text
