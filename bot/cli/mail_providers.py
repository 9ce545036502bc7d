"""The servers of the common mail providers, by the domain of an address."""

from typing import NamedTuple

MICROSOFT_IMAP = "outlook.office365.com"


class MailProvider(NamedTuple):
    """A provider's servers, and what it needs before a program may log in."""

    imap: str
    smtp: str
    advice: str = ""


_APP_PASSWORD = "It takes an app password, which you make in the account's security settings."
_ALLOW_IMAP = "First allow IMAP in the mailbox's settings."
_PROVIDERS = {
    "gmail.com googlemail.com": MailProvider(
        "imap.gmail.com", "smtp.gmail.com", "Make an app password at https://myaccount.google.com/apppasswords."
    ),
    "outlook.com outlook.de hotmail.com hotmail.co.uk hotmail.de hotmail.fr live.com msn.com": MailProvider(
        MICROSOFT_IMAP, "smtp-mail.outlook.com:587"
    ),
    "icloud.com me.com mac.com": MailProvider("imap.mail.me.com", "smtp.mail.me.com:587", _APP_PASSWORD),
    "yahoo.com yahoo.co.uk yahoo.de yahoo.fr ymail.com": MailProvider(
        "imap.mail.yahoo.com", "smtp.mail.yahoo.com", _APP_PASSWORD
    ),
    "aol.com": MailProvider("imap.aol.com", "smtp.aol.com", _APP_PASSWORD),
    "fastmail.com fastmail.fm": MailProvider("imap.fastmail.com", "smtp.fastmail.com", _APP_PASSWORD),
    "gmx.de gmx.net gmx.at gmx.ch": MailProvider("imap.gmx.net", "mail.gmx.net", _ALLOW_IMAP),
    "gmx.com": MailProvider("imap.gmx.com", "mail.gmx.com", _ALLOW_IMAP),
    "web.de": MailProvider("imap.web.de", "smtp.web.de:587", _ALLOW_IMAP),
    "t-online.de": MailProvider(
        "secureimap.t-online.de", "securesmtp.t-online.de", "It takes the separate password for mail programs."
    ),
    "posteo.de posteo.net": MailProvider("posteo.de", "posteo.de"),
}
_OWN_DOMAIN = "These servers are a guess. Your mail provider's help pages name the right ones."


def provider_of(domain: str) -> MailProvider:
    domain = domain.lower()
    known = (provider for domains, provider in _PROVIDERS.items() if domain in domains.split())
    return next(known, MailProvider(f"imap.{domain}", f"smtp.{domain}", _OWN_DOMAIN))
