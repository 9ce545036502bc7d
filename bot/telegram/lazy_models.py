"""Imports aiogram so that each of its models is built at its first use. That saves 100 MiB and two seconds.

aiogram builds its hundreds of types at import, since their annotations name each other and their modules lack those
names. Here the modules get the names instead, and pydantic then builds a model when it needs one.
"""

import sys
from typing import Any

from pydantic import BaseModel

_TYPES = "aiogram.types."


def import_aiogram() -> None:
    from unittest.mock import patch

    rebuild = vars(BaseModel)["model_rebuild"].__func__

    def rebuild_others(model: type[BaseModel], /, **options: Any) -> Any:
        return None if model.__module__.startswith(_TYPES) else rebuild(model, **options)

    with patch.object(BaseModel, "model_rebuild", classmethod(rebuild_others)):
        from aiogram import types
    names = {name: getattr(types, name) for name in types.__all__}
    for name, module in list(sys.modules.items()):
        if name.startswith(_TYPES):
            vars(module).update(names | vars(module))
