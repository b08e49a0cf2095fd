"""Write api.md from the public names and their docstrings: `make docs`."""

import inspect
from dataclasses import is_dataclass
from enum import Enum
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

PAGE = Path(__file__).with_name("api.md")
# Each package with its guide. A plain module has no list of public names, so they are given here.
PACKAGES = {
    "": "core",
    ".estimators": "tables",
    ".posterior": "surrogates",
    ".forecast": "forecasting",
    ".sweeps": "sweeps",
    ".scale": "scale",
    ".interpolate": "interpolation",
    ".classic": "classic",
    ".neural": "neural",
    ".training": "neural",
    ".plot": "command-line",
}
MODULES = {
    ".losses": ["mse", "huber", "quantile", "poisson", "gaussian", "cross_entropy", "Loss"],
    ".kernels": ["Kernel", "get", "of_radius", "register"],
    ".centers": ["kmeans", "sample"],
    ".spreads": ["nearest", "largest_distance"],
    ".ridge": ["solve_weights"],
    ".mlp": ["MLP", "init", "apply"],
}
# What commands and plots ask of a fitted model. Users have the attributes behind these.
CONTRACT = {"centers_table", "curve_label", "curves", "encoder", "has_probabilities", "hidden_units"}
CONTRACT |= {"input_names", "labels", "out_of_fold", "relevance"}
INTRODUCTION = """# API reference

Every public name, with its arguments and the first paragraph of its docstring; `help(name)` has the rest.
Names that are not here may change in any release. `make docs` writes this page."""


def _parameter(parameter: inspect.Parameter) -> inspect.Parameter:
    """Without its annotation, and without a default whose spelling depends on library versions."""
    plain = (
        isinstance(parameter.default, bool | int | float | str | None) or parameter.default is parameter.empty
    )
    return parameter.replace(annotation=parameter.empty, default=parameter.default if plain else ...)


def _entry(name: str, value: Any, indent: str = "") -> str:
    arguments = ""
    if callable(value) and (not inspect.isclass(value) or _is_constructed(value)):
        parameters = [_parameter(p) for p in inspect.signature(value).parameters.values() if p.name != "self"]
        arguments = str(inspect.Signature(parameters)).replace("Ellipsis", "...")
    summary = " ".join((inspect.getdoc(value) or "").partition("\n\n")[0].split())
    return f"{indent}- `{name}{arguments}`" + (f": {summary}" if summary else "")


def _is_constructed(cls: Any) -> bool:
    """Whether users call the class, rather than receive it as a result."""
    return inspect.isfunction(cls.__init__) and not (is_dataclass(cls) or issubclass(cls, Enum))


def _members(cls: type) -> dict[str, Any]:
    """The documented public methods and properties that rbfjax defines, inherited ones included."""
    own = [base for base in reversed(cls.__mro__) if base.__module__.startswith("rbfjax")]
    members = {name: value for base in own for name, value in vars(base).items() if name[0] != "_"}
    return {
        name: value
        for name, value in sorted(members.items())
        if any(hasattr(value, sign) for sign in ("__code__", "fget", "attrname"))
        and value.__doc__
        and not name.startswith(("set_", "tree_"))
        and name not in CONTRACT
    }


def _section(suffix: str, names: list[str] | None, guide: str) -> str:
    module = import_module(f"rbfjax{suffix}")
    lines = [f"## rbfjax{suffix}", "", f"Guide: [{guide}.md]({guide}.md)", ""]
    described: list[Any] = []
    for name in names or sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if not isinstance(value, ModuleType):
            lines.append(_entry(name, value))
        if inspect.isclass(value):
            members = _members(value)
            lines += [_entry(member, item, "  ") for member, item in members.items() if item not in described]
            if shared := [f"`{member}`" for member, item in members.items() if item in described]:
                lines.append(f"  - As above: {', '.join(shared)}")
            described += members.values()
    return "\n".join(lines)


def page() -> str:
    """The text of the reference."""
    sections = [_section(suffix, None, guide) for suffix, guide in PACKAGES.items()]
    sections += [_section(suffix, names, "core") for suffix, names in MODULES.items()]
    return "\n\n".join([INTRODUCTION, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
