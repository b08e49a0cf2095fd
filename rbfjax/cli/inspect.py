"""``rbfjax inspect``: what a model file holds."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rbfjax import records
from rbfjax.cli import output
from rbfjax.cli.options import ModelPath


def inspect(
    model: ModelPath,
    centers: Annotated[
        Path | None, typer.Option(help="Write the centers, in the inputs' units, to this table.")
    ] = None,
) -> None:
    """Describe a saved model."""
    output.check_outputs(centers, inputs=[model])

    from rbfjax import storage

    saved = storage.read(model)
    table = _centers(saved.model, list(saved.notes.get("inputs", ()))) if centers else None
    output.say(f"{model}: {type(saved.model).__name__}, saved by rbfjax {saved.written_by}\n")
    output.say(_summary(saved.model))
    if saved.notes:
        output.say()
    for name, value in saved.notes.items():
        if name == "report" and isinstance(value, list):
            output.say("\n".join(map(str, value)))
        else:
            output.say(f"{str(name).capitalize()}: {_plain(value)}")
    if centers:
        output.write_table(table, centers)


def _summary(value: Any, indent: str = "") -> str:
    """An object's own summary if it has one, and otherwise its fields, with arrays given by their shapes."""
    import dataclasses

    import numpy as np

    if isinstance(value, np.ndarray):
        return f"{value.dtype} array of shape {value.shape}" if value.ndim else str(value)
    fields: dict[Any, Any] = {}
    if type(value).__str__ is object.__str__:
        if dataclasses.is_dataclass(value):
            fields = records.fields(value)
        elif isinstance(value, dict):
            fields = value
        elif isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
            fields = dict(enumerate(value)) if type(value) in (list, tuple) else records.fields(value)
    if not fields or (dataclasses.is_dataclass(value) and "array(" not in repr(value)):
        return str(value).replace("\n", "\n" + indent)
    deeper = indent + "  "
    lines = [f"{deeper}{name}: {_summary(item, deeper)}" for name, item in fields.items() if item is not None]
    return "\n".join([type(value).__name__, *lines])


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} ({item})" for name, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _centers(model: Any, names: list[str]) -> Any:
    from rbfjax.wrapped import as_fitted

    fitted = as_fitted(model)
    table, encoder = fitted.centers_table(names), fitted.encoder()
    for column in encoder.columns if encoder else ():
        if column.kind == "date":  # The model counts days since 1970.
            table[column.name] = (86_400 * table[column.name]).round().to_numpy(int).astype("datetime64[s]")
    return table
