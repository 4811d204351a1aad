"""Holds the sidecar's `[config]` table against a plugin's annotations."""

from dataclasses import MISSING, fields
from typing import Any, get_origin, get_type_hints

_ACCEPTED: dict[type, tuple[str, tuple[type, ...]]] = {
    float: ("a number", (int, float)),
    int: ("a whole number", (int,)),
    str: ("a string", (str,)),
    bool: ("true or false", (bool,)),
    list: ("a list", (list,)),
    dict: ("a table", (dict,)),
}


def problem_with(settings: dict[str, Any], plugin: type) -> str | None:
    known = {field.name: field for field in fields(plugin) if field.init}
    hints = get_type_hints(plugin)
    for key, value in settings.items():
        if key not in known:
            return f"unknown key {key}; the keys are: {', '.join(known) or 'none'}"
        accepted = _ACCEPTED.get(get_origin(hints[key]) or hints[key])
        if accepted and type(value) not in accepted[1]:
            return f"{key} must be {accepted[0]}"
    for key, field in known.items():
        if key not in settings and field.default is MISSING and field.default_factory is MISSING:
            return f"{key} must be set"
    return None
