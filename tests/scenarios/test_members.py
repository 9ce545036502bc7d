import asyncio
import re
from contextlib import suppress

import pytest

from bot.app import serve_telegram
from bot.chat.context import Incoming, handling
from bot.chat.strangers import DEAD_LINK, MAX_GUESSES, PRIVATE, VISIT_SECONDS, StrangerHandler
from tests.support import telegram as emulator
from tests.support.harness import FRIEND, OWNER

GUEST, OTHER = "33", "44"


@pytest.fixture
async def bot(bot):
    await restart(bot)
    return bot


async def restart(bot, **settings):
    await bot.restart(**settings)
    bot.services.members.bot_name = "some_bot"


def opening(link):
    return "/start " + re.search(r"https://t\.me/\w+\?start=(\w+)", link)[1]


async def knock(bot, text, user=GUEST, name="Sam Lee @sam"):
    await bot.conversation.meet_stranger(Incoming(user, user, text, name=name))
    reply = await bot.read(user)
    return reply and reply.text


async def invited(bot):
    return opening((await bot.say("/invite")).text)


async def test_pairing_inviting_and_removing_over_telegram(bot, capsys):
    owner, guest, printed = emulator.OWNER, emulator.STRANGER, []

    def link_printed():
        printed.append(capsys.readouterr().out)
        return "?start=" in "".join(printed)

    def people(telegram):
        telegram.wait_until(link_printed)
        telegram.say(opening("".join(printed)))
        telegram.wait_for("You own this bot")
        telegram.say(opening("".join(printed)), user=guest)
        telegram.wait_for(DEAD_LINK, guest)
        telegram.say("/invite")
        sam = {"from": {"id": guest, "is_bot": False, "first_name": "<b>Sam", "username": "sam"}}
        telegram.say(opening(telegram.wait_for("t.me/ralph_test_bot").text), user=guest, **sam)
        telegram.wait_for("You are in", guest)
        telegram.say("/users")
        telegram.press(telegram.wait_for("• <b>Sam @sam"), "Remove")
        telegram.wait_for("is out")
        telegram.say("ralph loop more", user=guest)
        telegram.wait_for(PRIVATE, guest)
        telegram.wait_until(lambda: "invite" in dict(telegram.menu))

    with emulator.TelegramEmulator() as telegram:
        await bot.restart(telegram_api_url=telegram.url, allowed_users=())
        serving = asyncio.create_task(serve_telegram(bot.services, telegram.token))
        try:
            await asyncio.to_thread(people, telegram)
        finally:
            serving.cancel()
            with suppress(asyncio.CancelledError):
                await serving
    await bot.restart()
    assert bot.services.members.owner == str(owner) and not await bot.loops()
    assert not await bot.conversation.admits(str(guest))


async def test_of_two_who_open_owners_links_at_once_one_gets_in(bot):
    await restart(bot, allowed_users=())
    first, second = [opening(await bot.services.members.new_link("owner")) for _ in range(2)]
    assert first.split()[1] not in repr(await bot.services.store.database.rows("SELECT * FROM invitations"))
    replies = await asyncio.gather(knock(bot, first), knock(bot, second, OTHER))
    assert replies.count(DEAD_LINK) == 1 and not bot.services.members.guests


async def test_a_guest_can_be_paired_as_the_new_owner_and_the_settings_win(bot):
    await restart(bot, allowed_users=())
    members = bot.services.members
    await knock(bot, opening(await members.new_link("owner")), OWNER)
    await knock(bot, await invited(bot))
    await bot.say(opening(await members.new_link("owner")), user=GUEST)
    assert members.owner == GUEST and "Sam Lee @sam now owns" in (await bot.read()).text
    assert "Only the owner" in (await bot.say("/invite")).text
    spare = opening(await members.new_link("owner"))
    await restart(bot, allowed_users=(int(FRIEND),))
    assert bot.services.members.owner == FRIEND and await knock(bot, spare, OTHER) == DEAD_LINK


async def test_an_invite_is_for_one_stranger_and_ends(bot):
    link = await invited(bot)
    await bot.say(link)
    assert "You are in" in await knock(bot, link) and await knock(bot, link, OTHER) == DEAD_LINK
    expired = await invited(bot)
    await bot.services.store.database.write("UPDATE invitations SET expires_at = expires_at - 24 * 3600")
    assert await knock(bot, expired, "55") == DEAD_LINK
    offer = await bot.say("/invite")
    await bot.press(offer, "Cancel")
    assert await knock(bot, opening(offer.text), "66") == DEAD_LINK


async def test_a_stranger_has_one_refusal_and_a_few_guesses_an_hour(bot):
    link, now = await invited(bot), 0
    door = StrangerHandler(lambda: now)

    async def try_with(*texts):
        for text in texts:
            async with handling(bot.services, Incoming(GUEST, GUEST, text)) as context:
                await door.answer(context)
        await bot.read(GUEST)

    await try_with("ralph loop x", "/status", *["/start wrong"] * MAX_GUESSES, link)
    assert [reply.text for reply in bot.heard[1:]] == [PRIVATE] and not await bot.conversation.admits(GUEST)
    now = VISIT_SECONDS
    await try_with(link)
    assert await bot.conversation.admits(GUEST)


async def test_only_the_owner_manages_people_and_never_in_a_group(bot):
    await knock(bot, await invited(bot))
    for command in ("/invite", "/users", "/users remove sam"):
        assert "Only the owner" in (await bot.say(command, user=FRIEND)).text
        assert "private" in (await bot.say(command, chat="-5", private=False)).text
    assert await bot.conversation.admits(GUEST)


async def test_removal_cancels_that_users_loops_and_spare_links(bot):
    await knock(bot, await invited(bot))
    spare = await invited(bot)
    for user in (GUEST, GUEST, OWNER):
        await bot.say("/ralph tidy", user=user, chat="-5", private=False)
    assert "Cancelled 2 loops" in (await bot.say("/users remove @SAM")).text
    assert [loop.state for loop in await bot.loops()] == ["cancelled", "cancelled", "paused"]
    assert await knock(bot, spare) == DEAD_LINK


async def test_a_name_removes_only_the_one_it_fits(bot):
    await knock(bot, await invited(bot))
    await knock(bot, await invited(bot), OTHER, f"Sam {GUEST}")
    listing = await bot.say("/users")
    assert "several" in (await bot.say("/users remove sam")).text
    assert "RALPH_ALLOWED_USERS" in (await bot.say(f"/users remove {FRIEND}")).text
    assert "is out" in (await bot.press(listing, "Lee")).text
    assert "No such guest" in (await bot.press(listing, "Lee")).text
    assert [guest.user for guest in bot.services.members.guests] == [OTHER]
