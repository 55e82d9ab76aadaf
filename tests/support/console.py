"""The console through Flask's test client, and a federation that serves in the background meanwhile."""

import asyncio
import re
import urllib.parse
import urllib.request
from contextlib import contextmanager
from html.parser import HTMLParser

from argon2 import PasswordHasher

from fedanon._console import accounts, asking
from fedanon._console.app import make_app
from fedanon._console.context import Console
from fedanon._console.front import Front

PASSWORD = "a few plain words"
QUICK_HASHER = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)


def app_of(home, roles=()):
    """With one account for each role, named after it."""
    for role in roles:
        accounts.Accounts(home).set(role, [role], PASSWORD, by="a test")
    return make_app(Console(home, Front("localhost", 80)))


class Visitor:
    """One browser's cookies. `post` adds the token that the console's own forms carry."""

    def __init__(self, app, name=None):
        self.client = app.test_client()
        self.get = self.client.get
        self.name, self.token = (
            name or "",
            (page := self.get("/sign-in").text).count("csrf_token") and value_of("csrf_token", page),
        )
        if name:
            assert self.post("/sign-in", name=name, password=PASSWORD).status_code == 303

    def post(self, path, fields=(), /, **more):
        return self.client.post(path, data={"csrf_token": self.token, "shown_to": self.name, **dict(fields), **more})


def signed_in(url, name, password):
    """A function that gets a page from a real server, as this account."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())

    def get(path, form=None):
        with opener.open(url + path, form) as answer:
            return answer.read().decode()

    token = value_of("csrf_token", get("/sign-in"))
    get("/sign-in", urllib.parse.urlencode({"csrf_token": token, "name": name, "password": password}).encode())
    return get


def value_of(name, page):
    return re.search(f'name="{name}"[^>]* value="([^"]*)"', page)[1]


class Parsed(HTMLParser):
    """A page's `text`, and the `names` of all its elements and attributes."""

    def __init__(self, page):
        super().__init__()
        self.text, self.names = "", set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def in_background(coroutine):
    """On the console's own loop, since gRPC bears only one."""
    return asyncio.run_coroutine_threadsafe(coroutine, asking._LOOP).result(120)


@contextmanager
def serving_in_background(federation):
    running = federation.running()
    in_background(running.__aenter__())
    try:
        yield federation
    finally:
        in_background(running.__aexit__(None, None, None))
