"""Load an experiment with some of its settings changed. They are the constants at the top of its script."""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from experiments.results import ROOT

_SET = "_changed_setting"


def _tree(name: str) -> ast.Module:
    return ast.parse((ROOT / "experiments" / f"{name}.py").read_bytes())


def _constants(statement: ast.stmt) -> list[str]:
    targets = getattr(
        statement, "targets", [statement.target] if isinstance(statement, ast.AnnAssign) else []
    )
    names = (node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    return [name for name in names if name.isupper() and not name.startswith("_")]


def _homes(name: str) -> dict[str, str]:
    """The script that each setting is in: the experiment's own, or else a helper that it imports from."""
    body, homes = _tree(name).body, dict[str, str]()
    imported = [s.module or "" for s in body if isinstance(s, ast.ImportFrom)]
    helpers = [m.removeprefix("experiments.") for m in imported if m.count(".") == 1 and "experiments." in m]
    for script in [*(h for h in helpers if h not in ("results", "datasets", "benchmarks")), name]:
        homes |= {constant.lower(): script for s in _tree(script).body for constant in _constants(s)}
    return homes


def _changed(old: Any, keys: list[str], new: Any, setting: str) -> Any:
    """`old` with `new` at the place that the keys lead to, in the form that it had."""
    if keys:
        if not isinstance(old, dict) or keys[0] not in old:
            raise ValueError(f"There is no setting {setting}.")
        return old | {keys[0]: _changed(old[keys[0]], keys[1:], new, setting)}
    if isinstance(old, dict) and not isinstance(new, dict):
        kept = new if isinstance(new, tuple | list) else [part.strip() for part in str(new).split(",")]
        if not set(kept) <= set(old):
            raise ValueError(f"{setting} takes some of: {', '.join(map(str, old))}.")
        return {key: old[key] for key in kept}
    if not isinstance(old, range | tuple | list):
        return new
    if isinstance(new, int) and setting.endswith("seeds"):
        new = range(old[0], old[0] + new)
    new = new if isinstance(new, range | tuple | list) else [new]
    return tuple(new) if isinstance(old, tuple) else list(new)


def _load(script: str, changes: Mapping[str, Any]) -> ModuleType:
    """Each change follows its constant's assignment, so that whatever is derived from it changes too."""

    def change(constant: str, value: Any) -> Any:
        for setting, new in changes.items():
            first, *keys = setting.split(".")
            value = _changed(value, keys, new, setting.lower()) if first.upper() == constant else value
        return value

    tree = _tree(script)
    tree.body = [
        line
        for statement in tree.body
        for line in [
            statement,
            *(ast.parse(f"{c} = {_SET}({c!r}, {c})").body[0] for c in _constants(statement)),
        ]
    ]
    spec: Any = importlib.util.find_spec(f"experiments.{script}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    setattr(module, _SET, change)
    exec(compile(tree, spec.origin, "exec"), vars(module))
    return module


@contextmanager
def loaded(name: str, changes: Mapping[str, Any]) -> Iterator[ModuleType]:
    """The experiment, with changes such as `{"seeds": 20, "mlp.steps": 100}` inside the block alone."""
    if not changes:
        yield importlib.import_module(f"experiments.{name}")
        return
    homes = _homes(name)
    by_script: dict[str, dict[str, Any]] = {}
    for setting, value in changes.items():
        if (first := setting.partition(".")[0].lower()) not in homes:
            raise ValueError(f"{name} has no setting {first}. It has: {', '.join(homes)}.")
        by_script.setdefault(homes[first], {})[setting] = value
    own = by_script.pop(name, {})
    before = {f"experiments.{s}": sys.modules.get(f"experiments.{s}") for s in (*by_script, name)}
    try:
        for script, changed in by_script.items():
            _load(script, changed)
        yield _load(name, own)
    finally:
        for key, module in before.items():
            sys.modules.pop(key, None)
            sys.modules.update({key: module} if module else {})
