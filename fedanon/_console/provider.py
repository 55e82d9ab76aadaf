"""Signing in through the institution's own identity provider, by OpenID Connect. Authlib checks what comes back."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import Flask
from pydantic import Field
from requests import RequestException
from werkzeug import Response

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.spec.model import Strict
from fedanon.core.spec.text_file import read_text
from fedanon.core.storage.files import load_file
from fedanon.core.text import printable

log = logging.getLogger("fedanon")

FILE_NAME = "sign-in.toml"
SECONDS, CLOCKS_DIFFER = 10, 60


class ProviderSettings(Strict):
    """`sign-in.toml`. `roles` lists, for each role, the provider's groups that have it."""

    format: Literal[1] = 1
    issuer: str = Field(pattern=r"^https://[!-~]+$")
    client_id: str = Field(min_length=1)
    client_secret_file: str
    scopes: list[str] = Field(default=["profile"])
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"
    roles: dict[Literal["officer", "steward", "researcher"], list[str]] = Field(min_length=1)


@dataclass(frozen=True)
class Identity:
    """`subject` is one person for good, whatever they are later called."""

    subject: str
    name: str
    roles: list[str]


class Provider:
    def __init__(self, folder: Path, app: Flask) -> None:
        """Nothing is asked of the provider until someone signs in."""
        own = self.settings = load_file(ProviderSettings, folder / FILE_NAME)
        self._client = OAuth(app).register(
            "provider",
            client_id=own.client_id,
            client_secret=read_text(folder / own.client_secret_file, 2**12).strip(),
            server_metadata_url=f"{own.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *own.scopes])),
                "code_challenge_method": "S256",
                "default_timeout": SECONDS,
            },
        )

    def send_there(self, back_to: str) -> Response:
        """The provider must ask again who it is, or the next person at a shared computer would be the last one."""
        try:
            response: Response = self._client.authorize_redirect(back_to, prompt="login")
        except (RequestException, RuntimeError) as error:
            raise _unreachable(error) from None
        return response

    def who_came_back(self) -> Identity:
        """From the request with which the provider returns a browser. Raises RefusedError unless all of it holds."""
        own = self.settings
        try:
            claims = self._claims()
        except RequestException as error:
            raise _unreachable(error) from None
        except AuthlibBaseError as error:
            log.warning("A sign-in was refused: %s", printable(str(error))[:300])
            raise RefusedError("The answer of your sign-in service cannot be accepted. Try again.") from None
        groups = found if isinstance(found := claims.get(own.groups_claim), list) else [found]
        roles: list[str] = [role for role, listed in own.roles.items() if any(group in groups for group in listed)]
        return Identity(f"{own.issuer} {claims['sub']}", str(claims.get(own.name_claim, "")), roles)

    def _claims(self) -> dict[str, Any]:
        own = self.settings
        ours = {"iss": {"essential": True, "value": own.issuer}, "aud": {"essential": True, "value": own.client_id}}
        token = self._client.authorize_access_token(claims_options=ours, leeway=CLOCKS_DIFFER)
        if "id_token" not in token:
            raise AuthlibBaseError("no ID token")
        claims = dict(token["userinfo"])
        if own.name_claim in claims and own.groups_claim in claims:
            return claims
        # Some providers keep these out of the token. Authlib checks that the answer is about the same person.
        has_more = "userinfo_endpoint" in self._client.load_server_metadata()
        return dict(self._client.userinfo(token=token)) | claims if has_more else claims


def _unreachable(error: Exception) -> MemberError:
    log.warning("The identity provider cannot be used: %s", printable(str(error))[:300])
    return MemberError("Your sign-in service does not answer. Try again, or tell whoever runs this console.")
