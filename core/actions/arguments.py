"""Checking what the agent gave a built-in action."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from core.actions.deed import Args
from core.errors import UserError
from core.text import one_line


class Arguments(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid", frozen=True)

    @classmethod
    def of(cls, args: Args) -> Self:
        try:
            return cls.model_validate(args)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise UserError(f"Mend the arguments and ask again. {one_line(faults, 600)}") from None
