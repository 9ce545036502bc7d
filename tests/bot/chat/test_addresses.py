import pytest

from bot.chat.project_registry import leading_address, same_repository

HOST, SHOP = "https://git.example.com", "https://github.com/you/shop"


@pytest.mark.parametrize(
    "goal",
    [
        f"{SHOP} add tea",
        f"{SHOP}: add tea",
        f"{SHOP}:add tea",
        f"{SHOP}, add tea",
        f"{SHOP} - add tea",
        f"{SHOP}- add tea",
        f"{SHOP}—add tea",
        f"{SHOP}\n\nadd tea",
        f"{SHOP}/ add tea",
        f"{SHOP}/. add tea",
        f"<{SHOP}>: add tea",
        f"`{SHOP}` add tea",
        f"{SHOP}?tab=readme-ov-file#readme add tea",
        "Https://www.GitHub.com/you/shop add tea",
        "http://github.com/you/shop add tea",
        "Github.com/you/shop: add tea",
        "Www.github.com/you/shop. add tea",
    ],
)
def test_an_address_as_a_phone_types_it(goal):
    address = leading_address(goal, HOST)
    assert (address.url, address.task) == (SHOP, "add tea")
    assert address.typed == address.typed_without_login


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("Git@github.com:you/shop.git", "git@github.com:you/shop.git"),
        ("git@codeberg.org:you/shop", "git@codeberg.org:you/shop"),
        ("me@box:code/shop.git", "me@box:code/shop.git"),
        ("ssh://git@box:2222/shop.git", "ssh://git@box:2222/shop.git"),
        ("git://127.0.0.1:9418/shop.git", "git://127.0.0.1:9418/shop.git"),
        ("gitlab.com/group/sub/shop.git", "https://gitlab.com/group/sub/shop.git"),
        ("bitbucket.org/you/next.js", "https://bitbucket.org/you/next.js"),
        ("git.example.com/you/shop", "https://git.example.com/you/shop"),
        ("File:///srv/Shop.git/", "file:///srv/Shop.git"),
        ("/srv/shop.git", "/srv/shop.git"),
    ],
)
def test_each_kind_of_address(typed, url):
    assert leading_address(f"{typed}.", HOST).task == ""
    address = leading_address(f"{typed}: .gitignore is wrong", HOST)
    assert (address.url, address.task) == (url, ".gitignore is wrong")


@pytest.mark.parametrize(
    "start",
    [
        f"{SHOP}/issues/3",
        f"{SHOP}#3",
        f"{SHOP}/pull/3/files",
        f"{SHOP}/blob/main/a.py",
        f"{SHOP}/tree/main/fixtures/bare.git",
        "https://gitlab.com/you/shop/-/issues/3",
        "https://github.com/you",
        "https://github.com/topics/tea",
        "https://example.com/you/shop",
        "https://github.com.example.com/you/shop",
        "you/shop",
        "/srv/shop",
        "/srv/shop.github",
        ".git",
        f"see {SHOP}",
    ],
)
def test_anything_else_is_goal_text(start):
    assert leading_address(f"{start} needs a look", HOST) is None


@pytest.mark.parametrize("login", ["https://ada:hunter2@", "Https://hunter2@", "https://a:hunter2/@@", "ada:hunter2@"])
def test_a_login_is_taken_out(login):
    address = leading_address(f"{login}github.com/you/shop: ask @ada", HOST)
    assert (address.url, address.task) == (SHOP, "ask @ada")
    assert "hunter2" in address.typed and "hunter2" not in address.typed_without_login


def test_two_spellings_of_one_repository():
    assert same_repository(SHOP, "git@github.com:You/Shop.git")
    assert same_repository("/srv/shop.git", "file:///srv/shop.git")
    assert not same_repository(SHOP, "https://gitlab.com/you/shop")
    assert not same_repository("git://box:1/shop.git", "git://box:2/shop.git")
    assert not same_repository("/srv/shop.git", "/srv/Shop.git")
