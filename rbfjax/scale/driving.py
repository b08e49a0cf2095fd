"""Run a program that reads chunks of rows, with no call from the device back to the host.

The program is traced as any other. The loops and branches that lead to a `read_chunk` are then taken by the
host, which sends each chunk ahead, and everything between them is compiled and runs on the devices.
"""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

read_chunk = core.Primitive("read_chunk")
"""`read_chunk.bind(index, like=aval)` stands for a chunk. It cannot be compiled, only driven."""
read_chunk.def_abstract_eval(lambda index, like: like)

Reader = Callable[[int], Any]
# What to do, from which variables, and into which: an equation for the host, or a compiled run of others.
Step = tuple[Any, list[Any], list[Any]]

_plans: weakref.WeakKeyDictionary[Any, list[Step]] = weakref.WeakKeyDictionary()


def _reads(equation: Any) -> bool:
    inner = (nested for jaxpr in core.jaxprs_in_params(equation.params) for nested in jaxpr.eqns)
    return equation.primitive is read_chunk or any(map(_reads, inner))


def _variables(atoms: Sequence[Any]) -> dict[Any, None]:
    return dict.fromkeys(atom for atom in atoms if not isinstance(atom, core.Literal))


def _plan(jaxpr: Any) -> list[Step]:
    """The steps of a jaxpr, less those whose results are never used."""
    steps: list[Step] = []
    needed = _variables(jaxpr.outvars)
    for reads, group in itertools.groupby(reversed(jaxpr.eqns), _reads):
        later, live = dict(needed), list[Any]()
        for equation in group:
            if any(variable in needed for variable in equation.outvars):
                live.insert(0, equation)
                needed |= _variables(equation.invars)
        if reads:
            steps[:0] = [(equation, equation.invars, equation.outvars) for equation in live]
        elif live:
            made = _variables([variable for equation in live for variable in equation.outvars])
            inputs = [v for v in _variables([v for e in live for v in e.invars]) if v not in made]
            outputs = [variable for variable in made if variable in later]
            part = core.Jaxpr([], inputs, outputs, live, debug_info=jaxpr.debug_info.with_unknown_names())
            steps.insert(0, (jax.jit(core.jaxpr_as_fun(core.ClosedJaxpr(part, []))), inputs, outputs))
    return steps


def drive(program: Any, arguments: Sequence[Any], read: Reader) -> list[Any]:
    """The outputs of a jaxpr, whose chunks are `read(index)`."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", [])
    if jaxpr not in _plans:
        _plans[jaxpr] = _plan(jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def find(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

    for action, inputs, outputs in _plans[jaxpr]:
        results = action(*find(inputs)) if callable(action) else _on_host(action, find(inputs), read)
        values.update(zip(outputs, results, strict=True))
    return find(jaxpr.outvars)


def _on_host(equation: Any, inputs: list[Any], read: Reader) -> list[Any]:
    given, n_carried = equation.params, len(equation.outvars)
    match equation.primitive.name:
        case "read_chunk":
            return [read(int(inputs[0]))]
        case "cond":
            return drive(given["branches"][int(inputs[0])], inputs[1:], read)
        case "while":
            tested, carried = inputs[: given["cond_nconsts"]], inputs[-n_carried:]
            fixed = inputs[given["cond_nconsts"] : -n_carried]
            while drive(given["cond_jaxpr"], tested + carried, read)[0]:
                earlier, carried = carried, drive(given["body_jaxpr"], fixed + carried, read)
                jax.block_until_ready(earlier)  # The host stays at most one chunk ahead.
            return carried
        case "scan":  # From a `fori_loop`, so it carries all its outputs.
            fixed, carried = inputs[:-n_carried], inputs[-n_carried:]
            for _ in range(given["length"]):
                carried = drive(given["jaxpr"], fixed + carried, read)
            return carried
    return drive(given.get("jaxpr") or given["call_jaxpr"], inputs, read)
