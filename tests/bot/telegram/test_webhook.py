import socket

import aiohttp
import pytest

from bot.settings import Settings
from bot.telegram.receivers import RIVAL_WEBHOOK, SECRET_HEADER, UNDELIVERED, WebhookAddress
from core.errors import UserError


@pytest.fixture
def hooked(rig):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    rig.webhook = WebhookAddress(f"http://127.0.0.1:{port}/telegram", "127.0.0.1", port)
    return rig


async def test_nothing_is_lost_or_repeated_from_polling_to_webhook_and_back(hooked, telegram):
    endpoint = hooked.webhook
    for number, hooked.webhook in enumerate([None, endpoint, endpoint, None]):
        telegram.say(f"while down {number}")
        await hooked.start()
        telegram.say(f"while up {number}")
        heard = await hooked.hears(f"up {number}")
        assert bool(telegram.webhook) == bool(hooked.webhook)
        await hooked.stop()
    assert heard == [f"while {state} {number}" for number in range(4) for state in ("down", "up")]


async def test_only_an_update_with_the_secret_is_taken_and_only_once(hooked, telegram):
    message = telegram.say("hello")
    telegram.unconfirmed.clear()
    await hooked.start()
    await hooked.until(lambda: telegram.webhook)
    secret = telegram.calls_to("setWebhook")[0].fields["secret_token"]

    async def post(key, **body):
        headers = {SECRET_HEADER: key} if key else {}
        async with aiohttp.request("POST", telegram.webhook, headers=headers, **body) as response:
            return response.status

    forged = {"update_id": 1, "message": message | {"text": "forged"}}
    assert [await post(key, json=forged) for key in ("", secret[:-1], "é")] == [401] * 3
    assert [await post(secret, data=data) for data in (b"\xff", b"[]", b"{}")] == [400] * 3
    assert [await post(secret, json={"update_id": 2, "message": message}) for _ in range(2)] == [200] * 2
    telegram.say("last")
    assert await hooked.hears("last") == ["hello", "last"]


async def test_an_update_gets_no_200_until_it_is_stored_and_the_failure_is_reported(hooked, telegram, logs):
    await hooked.database.write("CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(FAIL, 'disk full'); END")
    telegram.say("hello")
    await hooked.start(webhook_check=0.02)
    await hooked.until(lambda: any(entry["event"] == UNDELIVERED for entry in logs))
    assert set(telegram.webhook_answers) == {503}
    await hooked.database.write("DROP TRIGGER full")
    assert await hooked.hears("hello") == ["hello"]


async def test_the_webhook_is_set_through_an_outage_and_again_when_taken_away(hooked, telegram, logs):
    telegram.fail("setWebhook", 502, times=2)
    await hooked.start(webhook_check=0.02)
    await hooked.until(lambda: telegram.webhook)
    telegram.webhook = ""
    await hooked.until(lambda: telegram.webhook)
    assert any(entry["event"] == RIVAL_WEBHOOK for entry in logs)


async def test_a_refused_address_names_the_setting(hooked):
    hooked.webhook = WebhookAddress("https://nowhere.invalid", "127.0.0.1", hooked.webhook.port)
    with pytest.raises(UserError, match=r"RALPH_WEBHOOK_URL.*Failed to resolve"):
        await hooked.build().run()


async def test_a_port_in_use_names_the_setting(hooked, telegram):
    with socket.create_server(("127.0.0.1", hooked.webhook.port)), pytest.raises(UserError, match="WEBHOOK_LISTEN"):
        await hooked.build().run()
    assert not telegram.webhook


def test_it_listens_on_loopback_unless_told_otherwise():
    assert Settings().webhook_listen == ("127.0.0.1", 8080)
    assert Settings(webhook_listen="9000").webhook_listen == ("127.0.0.1", 9000)
    assert Settings(webhook_listen="[::]:9000").webhook_listen == ("::", 9000)
    for unfit in ("host", ":9000", "0", "70000", "http://host:9000", "a..b:9000"):
        with pytest.raises(ValueError, match="webhook_listen"):
            Settings(webhook_listen=unfit)
