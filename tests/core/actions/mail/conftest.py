from tests.support.mail_servers import office  # noqa: F401
