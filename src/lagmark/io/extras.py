"""Importing the packages that only some formats need."""

from importlib import import_module
from types import ModuleType

from lagmark.errors import LagmarkError


def import_extra(module: str, extra: str) -> ModuleType:
    """The module, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise LagmarkError(f"This format needs {module}. Install it with: pip install 'lagmark[{extra}]'") from error
