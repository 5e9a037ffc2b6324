"""Layer a preset, a settings file and single overrides, then check the result."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from stackspark.errors import SettingsError
from stackspark.settings.schema import Settings

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the presets inside the package; a checkout has them in conf/.
_PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "conf" / "presets"


def load_settings(preset: str = "default", *changes: Mapping[str, Any]) -> Settings:
    """Later changes win. Each may be nested, or have dotted keys such as "text.stem"."""
    layers = [_preset("default"), _preset(preset), *changes]
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in _flatten(layer):
            _assign(merged, key, value)
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        raise SettingsError(_explain(error.errors()[0])) from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read KEY=VALUE, where a value is TOML if it can be, and text otherwise."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--set {assignment} has no value; write it as KEY=VALUE")
        try:
            parsed[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            parsed[key.strip()] = value.strip()
    return parsed


def _preset(name: str) -> dict[str, Any]:
    names = sorted(path.stem for path in _PRESETS.glob("*.toml"))
    if name not in names:
        raise SettingsError(f"there is no preset {name!r}; choose from {', '.join(names)}")
    return read_settings_file(_PRESETS / f"{name}.toml")


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"the settings file {path} is not in UTF-8; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"the settings file {path} is not valid TOML: {error}") from None


def _flatten(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in layer.items():
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _assign(settings: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for part in sections:
        if not isinstance(settings.get(part), dict):
            settings[part] = {}
        settings = settings[part]
    if isinstance(value, Mapping):  # an empty section changes nothing that is already set
        settings.setdefault(name, {})
    else:
        settings[name] = value


def _explain(error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"]]
    if "learners" in path:  # pydantic puts the learner's kind after its name
        del path[path.index("learners") + 2 : path.index("learners") + 3]
    # It also names the branch of a union, such as "a number or auto", after the setting.
    key = ".".join(part for part in path if not re.match(r"constrained-|literal\[", part))
    if error["type"] == "extra_forbidden":
        known = [name for name, _ in _flatten(Settings.model_validate(_preset("default")).model_dump())]
        close = difflib.get_close_matches(key, known, 1) or [
            name for name in known if name.endswith(f".{key}")
        ]
        return f"unknown setting {key}; " + (f"did you mean {close[0]}?" if close else "see docs/settings.md")
    if error["type"] == "union_tag_invalid":
        return f"unknown learner {key}; give it a kind from {error['ctx']['expected_tags']}"
    given = "" if isinstance(error["input"], dict) else f" = {error['input']!r}"
    return f"bad setting {key}{given}".strip() + f": {error['msg'].removeprefix('Value error, ')}"
