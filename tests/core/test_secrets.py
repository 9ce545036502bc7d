import pytest

from core.secrets import mask_credentials


@pytest.mark.parametrize(
    ("text", "secret", "masked"),
    [
        (r"535 b'\x00me\x00hunter2'", "hunter2", r"535 b'\x00me\x00[hidden]'"),
        ("token t0ken-of-ours refused", "Bearer t0ken-of-ours", "token [hidden] refused"),
        ("key x is no example", "x", "key [hidden] is no example"),
        ("order sk-20240117 in sk-SK.properties", None, "order sk-20240117 in sk-SK.properties"),
    ],
)
def test_credentials_are_masked_and_other_text_stays(text, secret, masked):
    assert mask_credentials(text, [secret]) == masked
