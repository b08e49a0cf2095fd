"""A module that is imported when it is first used."""

import importlib
import sys
from types import ModuleType
from typing import Any


class Deferred(ModuleType):
    """Stands for a module, even in `sys.modules`, until something in it is used.

    `importlib.util.LazyLoader` does not serve: a second ``import`` statement is enough to trigger it.
    """

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for this.
            raise AttributeError(name)
        if "_module" not in vars(self):
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
            self._module = importlib.import_module(self.__name__)
        return getattr(self._module, name)
