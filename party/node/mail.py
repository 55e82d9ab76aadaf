"""Telling a site's officers by mail that a request waits, through the site's own server."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedanon.core.net.request import Job
from fedanon.core.net.settings import Address
from fedanon.core.spec.model import Strict
from fedanon.core.storage import audit
from fedanon.core.text import printable
from fedanon.party.books.records import AuditLog, StateError

log = logging.getLogger("fedanon")

# Seconds before each try.
PAUSES = (0, 60, 600)
SERVER_SECONDS = 30

Mailbox = Annotated[str, Field(pattern=r"^[A-Za-z0-9._%+'-]+@[A-Za-z0-9.-]+$", max_length=254)]

# A node is offered a request again whenever it reconnects.
_under_way: set[tuple[str, bytes]] = set()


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


class SentMail(AuditLog):
    def was_mailed(self, job: Job) -> bool:
        with self._transaction() as database:
            return database.execute("SELECT 1 FROM mailed WHERE id = ?", (job.id,)).fetchone() is not None

    def record_mail(self, job: Job, to: list[str]) -> None:
        with self._transaction() as database:
            database.execute("REPLACE INTO mailed VALUES (?)", (job.id,))
            audit.append(database, "mailed", request=job.id.hex(), to=to)


def announce(mail: Mail, folder: Path, site: str, sent: SentMail, job: Job) -> None:
    """Send one mail for this request, in the background. Whatever the server does, the request goes on waiting."""
    if (site, job.id) not in _under_way and not sent.was_mailed(job):
        _under_way.add((site, job.id))
        threading.Thread(target=_deliver, args=(mail, folder, site, sent, job), daemon=True).start()


def _deliver(mail: Mail, folder: Path, site: str, sent: SentMail, job: Job) -> None:
    with suppress(StateError):  # a node that cannot write its state says so with the next request
        for pause in PAUSES:
            time.sleep(pause)
            try:
                _send(mail, folder, site, job)
            except (OSError, ValueError) as error:
                reason = printable(str(error))[:300]
                log.warning("The mail to the officers was not sent: %s. Check [mail] in the node file.", reason)
                sent.note("mail failed", request=job.id.hex(), reason=reason)
            else:
                sent.record_mail(job, mail.to)
                break
    _under_way.discard((site, job.id))


def _send(mail: Mail, folder: Path, site: str, job: Job) -> None:
    import smtplib
    import ssl
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    message = EmailMessage()
    # No header holds the launcher's words, and the body is plain text.
    message["Subject"] = f"A release waits for a decision at {site}"
    message["From"], message["To"], message["Date"] = mail.sender, ", ".join(mail.to), formatdate(usegmt=True)
    message["Message-ID"] = make_msgid(domain=mail.sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    where = f"at {mail.console}" if mail.console else "in the console, or with `fedanon approve`."
    message.set_content(
        f"{job.request.launcher} asks for a release of the data set {job.request.dataset} at {site}.\n\n"
        f"Read it and decide {where}\n\n"
        f"Its name, in the launcher's own words, which nobody has checked:\n{printable(job.release.name)}\n"
    )
    host, _, port = mail.server.rpartition(":")
    host, tls = host.strip("[]"), ssl.create_default_context()
    with (
        smtplib.SMTP_SSL(host, int(port), timeout=SERVER_SECONDS, context=tls)
        if mail.security == "tls"
        else smtplib.SMTP(host, int(port), timeout=SERVER_SECONDS)
    ) as server:
        if mail.security == "starttls":
            server.starttls(context=tls)
        if mail.user is not None and mail.password_file is not None:
            server.login(mail.user, (folder / mail.password_file).read_text("utf-8-sig").rstrip("\r\n"))
        server.send_message(message)
