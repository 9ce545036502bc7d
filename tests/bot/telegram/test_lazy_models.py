import subprocess
import sys

PROGRAM = """
from bot.telegram.lazy_models import import_aiogram
import_aiogram()
from aiogram import methods, types
from pydantic import BaseModel

assert not types.Message.__pydantic_complete__, "built at import"
message = {"message_id": 1, "date": 1, "chat": {"id": 1, "type": "private"}}
update = types.Update.model_validate({"update_id": 1, "message": message | {"reply_to_message": message}})
assert update.message.reply_to_message.chat.id == 1
for package in (types, methods):
    for model in (getattr(package, name) for name in package.__all__):
        if isinstance(model, type) and issubclass(model, BaseModel):
            model.model_rebuild(_types_namespace={})
"""


def test_no_model_is_built_at_import_and_every_one_can_be_later():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
