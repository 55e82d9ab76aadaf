"""Telling a site's officers by mail that a request waits, through the site's own server."""

import logging
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from fedanon.core.errors import InputError
from fedanon.core.net.proposal import Proposed
from fedanon.core.net.request import Job
from fedanon.core.net.settings import Address
from fedanon.core.spec.model import Strict
from fedanon.core.text import printable
from fedanon.party.books.records import AuditLog, StateError

if TYPE_CHECKING:
    from email.message import EmailMessage
    from smtplib import SMTP

log = logging.getLogger("fedanon")

# Seconds after each try that has failed.
PAUSES = (60, 600)
SERVER_SECONDS, TEST_SECONDS = 30, 5

Mailbox = Annotated[str, Field(pattern=r"^[A-Za-z0-9._%+'-]+@[A-Za-z0-9.-]+$", max_length=254)]


class Mail(Strict):
    """The `[mail]` table of a node file."""

    server: Address
    security: Literal["starttls", "tls", "none"] = "starttls"
    sender: Mailbox
    to: list[Mailbox] = Field(min_length=1, max_length=50)
    user: str | None = None
    password_file: str | None = None
    console: str | None = Field(default=None, pattern=r"^https?://[!-~]+$")

    @model_validator(mode="after")
    def _password_is_safe(self) -> Self:
        if (self.user is None) != (self.password_file is None):
            raise ValueError("needs both user and password_file, or neither")
        if self.user is not None and self.security == "none":
            raise ValueError('would send its password in the clear. Use security = "starttls" or "tls"')
        return self


@dataclass
class _Delivery:
    """Of one request's mail, under one `[mail]` table."""

    mail: Mail
    failures: int = 0
    due: float | None = 0  # None while a try is under way, and when none is left to make


class Mailer:
    """Nothing waits in the background for a later try. So each uses the table in force, and a decision ends them."""

    def __init__(self, folder: Path, site: str, audit: AuditLog) -> None:
        self._folder, self._site, self._audit = folder, site, audit
        self._deliveries: dict[bytes, _Delivery] = {}
        self._sending = threading.Lock()

    def remind(self, mail: Mail, job: Job | Proposed) -> None:
        """Call it again and again while the request waits for an officer. Each recipient gets one mail."""
        if (delivery := self._deliveries.get(job.id)) is None or delivery.mail != mail:
            delivery = self._deliveries[job.id] = _Delivery(mail)
        if delivery.due is not None and delivery.due <= time.monotonic():
            delivery.due = None
            threading.Thread(target=self._try, args=(delivery, job), name="mail", daemon=True).start()

    def forget(self, run: bytes) -> None:
        self._deliveries.pop(run, None)

    def _try(self, delivery: _Delivery, job: Job | Proposed) -> None:
        # A node that cannot write its state says so with the next request.
        with self._sending, suppress(StateError):
            if self._deliveries.get(job.id) is delivery and not self._send(delivery.mail, job):
                if delivery.failures < len(PAUSES):
                    delivery.due = time.monotonic() + PAUSES[delivery.failures]
                delivery.failures += 1

    def _send(self, mail: Mail, job: Job | Proposed) -> bool:
        """Whether every recipient now has it."""
        request = job.id.hex()
        reached = {to for one in self._audit.of_request(request) if one["event"] == "mailed" for to in one["to"]}
        if not (left := [to for to in dict.fromkeys(mail.to) if to not in reached]):
            return True
        try:
            with _server(mail, self._folder, SERVER_SECONDS) as server:
                refused = server.send_message(_message(mail, self._site, job), to_addrs=left)
            missed, reason = list(refused), _refusal(refused)
        except InputError as error:
            missed, reason = left, str(error)
        if taken := [to for to in left if to not in missed]:
            self._audit.note("mailed", request=request, to=taken)
        if missed:
            log.warning("The mail to %s was not sent: %s. Check [mail] in the node file.", ", ".join(missed), reason)
            self._audit.note("mail failed", request=request, to=missed, reason=reason)
        return not missed


def check_mail(mail: Mail, folder: Path) -> None:
    """Raise InputError unless the server would take a mail for every recipient. None is sent."""
    with _server(mail, folder, TEST_SECONDS) as server:
        server.ehlo_or_helo_if_needed()
        answers = {mail.sender: server.mail(mail.sender)} | {to: server.rcpt(to) for to in mail.to}
    if refused := [address for address, (code, _) in answers.items() if code not in (250, 251)]:
        raise InputError(_refusal(refused))


def _refusal(addresses: Collection[str]) -> str:
    return f"the server refuses {', '.join(addresses)}"


def _message(mail: Mail, site: str, job: Job | Proposed) -> "EmailMessage":
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    message = EmailMessage()
    # No header holds the launcher's words, and the body is plain text.
    message["Subject"] = f"A {'release' if isinstance(job, Job) else 'proposal'} waits for a decision at {site}"
    message["From"], message["To"], message["Date"] = mail.sender, ", ".join(mail.to), formatdate(usegmt=True)
    message["Message-ID"] = make_msgid(domain=mail.sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    where = f"at {mail.console}" if mail.console else "in the console, or with `fedanon approve`."
    if isinstance(job, Proposed):
        asked = f"The coordinator proposes a change of the rules for the data set {job.dataset} at {site}."
        message.set_content(f"{asked}\n\nRead it and decide {where}\n")
        return message
    message.set_content(
        f"{job.request.launcher} asks for a release of the data set {job.request.dataset} at {site}.\n\n"
        f"Read it and decide {where}\n\n"
        f"Its name, in the launcher's own words, which nobody has checked:\n{printable(job.release.name)}\n"
    )
    return message


@contextmanager
def _server(mail: Mail, folder: Path, seconds: float) -> Iterator["SMTP"]:
    """Signed in. Whatever fails, also within the block, becomes an InputError that is safe to log."""
    import smtplib
    import ssl

    host, _, port = mail.server.rpartition(":")
    host, tls = host.strip("[]"), ssl.create_default_context()
    try:
        with (
            smtplib.SMTP_SSL(host, int(port), timeout=seconds, context=tls)
            if mail.security == "tls"
            else smtplib.SMTP(host, int(port), timeout=seconds)
        ) as server:
            if mail.security == "starttls":
                server.starttls(context=tls)
            if mail.user is not None and mail.password_file is not None:
                server.login(mail.user, (folder / mail.password_file).read_text("utf-8-sig").rstrip("\r\n"))
            yield server
    except UnicodeError:  # its own words quote a letter of the password
        raise InputError("the server's name, the user or the password has a letter outside ASCII") from None
    except smtplib.SMTPRecipientsRefused as error:
        raise InputError(_refusal(error.recipients)) from None
    except smtplib.SMTPAuthenticationError:
        raise InputError("the server refuses the user or the password") from None
    except (OSError, ValueError) as error:
        raise InputError(printable(str(error))[:300]) from None
