from typing import Literal

TurnKind = Literal["plan", "work"]
