"""A cancel goes ahead of a slow message, and what it overtakes is handled afterwards."""

from tests.support.telegram import GROUP, HANG


def overtaken(rig):
    """The text and the sender of each message that a cancel said it had gone ahead of."""
    senders = dict(passed for incoming in rig.heard for passed in incoming.overtakes)
    return [(one.text, senders[one.receipts[0]]) for one in rig.heard if one.receipts[0] in senders]


async def test_a_cancel_passes_a_download_which_is_kept_through_a_restart(rig, telegram):
    telegram.fail("getFile", HANG)
    await rig.start(overtake=0, request=600)
    telegram.say("use this", document=("logo.svg", b"<svg/>"))
    await rig.until(lambda: telegram.calls_to("getFile"))
    for text in ("behind it", "/cancel", "afterwards"):
        telegram.say(text)
    assert await rig.hears("/cancel") == ["/cancel"]
    await rig.stop()
    await rig.start()
    assert await rig.hears("afterwards") == ["/cancel", "use this", "behind it", "afterwards"]
    assert [text for text, _ in overtaken(rig)] == ["use this", "behind it"]
    assert [file.name for file in rig.heard[1].files] == ["logo.svg"]


async def test_a_cancel_passes_the_messages_of_others(rig, telegram):
    await rig.post("Paused", chat=GROUP)
    await rig.start(overtake=0)
    telegram.say("block", chat=GROUP, reply_to=await rig.sees("Paused", GROUP))
    telegram.say("ralph loop behind it", chat=GROUP)
    telegram.say("/cancel", chat=GROUP, user=2)
    assert await rig.hears("/cancel") == ["/cancel"]
    rig.unblocked.set()
    assert await rig.hears("behind it") == ["/cancel", "block", "ralph loop behind it"]
    assert overtaken(rig) == [("block", rig.heard[1].user), ("ralph loop behind it", rig.heard[1].user)]


async def test_a_cancel_keeps_its_place_behind_quick_messages(rig, telegram):
    telegram.say("use this", document=("logo.svg", b"<svg/>"))
    telegram.say("/undo")
    telegram.say("/cancel")
    await rig.start(overtake=600)
    assert await rig.hears("/cancel") == ["use this", "/undo", "/cancel"]
    assert not overtaken(rig)


async def test_no_cancel_passes_another(rig, telegram):
    for text in ("/cancel", "/cancel", "afterwards"):
        telegram.say(text)
    await rig.start(overtake=0)
    await rig.hears("afterwards")
    assert not overtaken(rig)
