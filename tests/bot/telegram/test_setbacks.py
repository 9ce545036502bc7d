import math

from core.messages import File
from tests.support.telegram import HANG, ApiError


async def test_a_flood_wait_outlasts_a_restart_and_holds_deletions_too(rig, telegram):
    telegram.fail("sendMessage", ApiError(429, "Too Many Requests", retry_after=600))
    await rig.post("held")
    await rig.start()
    while not await rig.outbox.holds(0):
        await rig.until(lambda: telegram.calls_to("sendMessage"))
    await rig.stop()
    await rig.start(request=1)
    await rig.post("another chat", chat=2002)
    telegram.say("my secret")
    await rig.hears("my secret")
    assert not await rig.heard[0].delete()
    await rig.sees("another chat", 2002)
    assert not telegram.holding("held") and not telegram.calls_to("deleteMessage")


async def test_an_upload_that_never_ends_does_not_block_its_chat(rig, telegram, tmp_path):
    (tmp_path / "big").write_text("data")
    telegram.fail("sendDocument", HANG, times=math.inf)
    await rig.post("Done", files=(File("big.zip", str(tmp_path / "big")),))
    await rig.post("next")
    await rig.start(transfer=0.05)
    await rig.sees("next")
    assert telegram.holding("could not send big.zip: the upload failed 3 times")


async def test_an_outage_costs_no_file(rig, telegram, tmp_path):
    (tmp_path / "big").write_text("data")
    telegram.fail("sendDocument", 502, times=4)
    await rig.start()
    telegram.fail("sendMessage", 502)
    await rig.post("", files=(File("big.zip", str(tmp_path / "big")),))
    await rig.until(lambda: [sent for sent in telegram.sent if sent.document])
    assert not telegram.holding("could not send")


async def test_an_update_that_meets_a_full_database_waits_for_room(rig, telegram):
    await rig.database.write("CREATE TABLE filler (data)")
    (pages,) = await rig.database.row("PRAGMA page_count")
    await rig.database.rows(f"PRAGMA max_page_count = {pages}")
    handle, tries = rig.handle, []

    async def handle_at_length(incoming):
        tries.append(incoming)
        await rig.database.write("INSERT INTO filler VALUES (zeroblob(100000))")
        await handle(incoming)

    rig.handle = handle_at_length
    await rig.start()
    telegram.say("hello")
    await rig.until(lambda: tries[1:])
    await rig.database.rows("PRAGMA max_page_count = 100000")
    assert await rig.hears("hello") == ["hello"] and not telegram.sent
