"""The kinds of option that commands are made of, and how their text is read."""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from lagmark.errors import LagmarkError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Settings = dict[str, Any]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Option(click.Option):
    """An option that may belong to a bundle, whose given values reach the command as one dict."""

    bundle = ""
    heading = ""


class ListOption(Option):
    """Values with commas between them, as in a CSV row; the option may also be repeated."""

    def __init__(self, *names: Any, **settings: Any) -> None:
        settings["multiple"] = True
        super().__init__(*names, **settings)

    def consume_value(self, ctx: click.Context, opts: Any) -> Any:
        value, source = super().consume_value(ctx, opts)
        if source is click.core.ParameterSource.COMMANDLINE:
            value = [item for text in value for item in _split(text)]
        return value, source


class Duration(click.ParamType):
    """A number on the cohort's time scale, or text with a unit, which the cohort reads."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float | str:
        try:
            return float(value)
        except ValueError:
            return str(value)


DURATION = Duration()


def option(*names: str, help: str, listed: bool = False, **settings: Any) -> Decorator:
    return click.option(*names, cls=ListOption if listed else Option, help=help, **settings)


def flag(*names: str, help: str) -> Decorator:
    """A switch that is None unless given, which leaves the default to the library."""
    return option(*names, help=help, is_flag=True, default=None)


def choice(*values: str) -> click.Choice:
    return click.Choice(values, case_sensitive=False)


def bundle(name: str, heading: str, *options: Decorator) -> Decorator:
    """Options that stand under one heading in the help, and reach the command as the dict `name`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for add in reversed(options):
            function = add(function)
            added = function.__click_params__[-1]  # type: ignore[attr-defined]
            added.bundle, added.heading = name, heading
        return function

    return decorate


def named_lists(items: Sequence[str], flag_name: str) -> dict[str, list[str]]:
    """From ("mi=1", "death=2", "3") to {"mi": ["1"], "death": ["2", "3"]}."""
    lists: dict[str, list[str]] = {}
    current: list[str] | None = None
    for item in items:
        if "=" in item:
            name, item = item.split("=", 1)
            current = lists.setdefault(name.strip(), [])
        if current is None:
            raise LagmarkError(f"{flag_name} takes NAME=VALUE, and '{item}' has no name.")
        current.append(item.strip())
    return lists


def _split(text: str) -> list[str]:
    try:
        items = next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise click.UsageError(f"Cannot read {text!r} as a list with commas: {error}.") from error
    if not items:
        raise click.UsageError("A list of values is empty. Give at least one, or leave the option out.")
    return items


def as_flags(names: Iterable[str], joiner: str = ", ") -> str:
    return joiner.join(f"--{name.replace('_', '-')}" for name in names)
