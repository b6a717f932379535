"""Packages whose public names load on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def load_on_use(
    package: dict[str, Any], contents: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `contents` has the names that each module gives it."""
    homes = {name: module for module, names in contents.items() for name in names.split()}

    def load(name: str) -> Any:
        if name not in package["__all__"]:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        module = import_module(f"{package['__name__']}.{homes.get(name, name)}")
        package[name] = getattr(module, name) if name in homes else module
        return package[name]

    return load, lambda: [*package["__all__"], *(name for name in package if name.startswith("__"))]
