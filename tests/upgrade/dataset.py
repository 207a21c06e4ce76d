"""Fills a released hub with every kind of record, and reads the records back through public interfaces."""

import json
import re
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psycopg

from tests.support.hub import ApiClient
from tests.support.mcp import LEGACY, MODERN, McpClient
from tests.upgrade.browser import Browser

PASSWORD = "plum-kettle-harbour"
OIDC_SUBJECT = "subject-of-carol"
RETENTION_DAYS = 321
FORM_FIELDS = [{"key": "db", "label": "Database", "type": "radio", "options": ["SQLite", "PostgreSQL"]}]
IDEMPOTENT_SEND = {"to": "all", "content": "sent exactly once", "idempotency_key": "send-1"}

# Runs on the release, whose module names are fixed. One process replaces a dozen slower commands.
ACCOUNT_SCRIPT = """
import io, json
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from operator_console.accounts.models import Identity

def run_command(*arguments):
    return call_command(*arguments, stdout=io.StringIO())

credentials = dict(
    key=run_command("addkey", "alice", "main", "--role", "owner", "--label", "alice-laptop"),
    personal_token=run_command("addkey", "alice", "main", "--personal"),
    barred_key=run_command("addkey", "bob", "main"),
    revoked_key=run_command("addkey", "bob", "main", "--label", "revoked"),
    observer_token=run_command("addkey", "carol", "main", "--personal", "--role", "observer"),
    paused_key=run_command("addkey", "alice", "paused", "--role", "owner"),
    paused_personal_token=run_command("addkey", "alice", "paused", "--personal"),
    sign_in_link=run_command("signin", "bob", "--base-url", hub_url),
    reset_link=run_command("resetpassword", "carol", "--base-url", hub_url),
)
run_command("room", "main", "--rate", "1234", "--burst", "567", "--loop-guard", "890")
alice, bob, carol = User.objects.order_by("username")
alice.is_staff = alice.is_superuser = True
alice.set_password(password)
alice.save()
Identity.objects.create(user=carol, issuer=issuer, subject=subject)
permission = Permission.objects.get(codename="view_message")
group = Group.objects.create(name="auditors")
group.permissions.add(permission)
bob.groups.add(group)
bob.user_permissions.add(permission)
print(json.dumps(credentials | dict(revoked_key_id=bob.keys.get(label="revoked").pk)))
"""


def create_dataset(hub, issuer, webhook_url):
    """Populate the released `hub`, and return the credentials and identifiers that its users would hold."""
    variables = {"hub_url": hub.url, "password": PASSWORD, "issuer": issuer, "subject": OIDC_SUBJECT}
    script = f"globals().update({variables!r})\n{ACCOUNT_SCRIPT}"
    dataset = SimpleNamespace(**json.loads(hub.run_management_command("shell", "-v0", "-c", script)), seats={})
    create_seats(hub, dataset)
    create_conversation(hub, dataset)
    create_inboxes(hub, dataset)
    create_settings(hub, dataset, webhook_url)
    return dataset


def get_seat(hub, dataset, name):
    return ApiClient(hub, dataset.seats[name]["token"])


def create_seats(hub, dataset):
    """Create a seat in each state, and one for each way that MCP identifies a conversation."""
    keys = dict.fromkeys(["api", "web", "reader", "paused", "departed", "replaced"], dataset.key)
    for name, key in (keys | {"kicked": dataset.barred_key, "waiting": dataset.paused_key}).items():
        dataset.seats[name] = ApiClient(hub, key).post("/register", project=name, role=f"{name} role", host="test-host")
    ApiClient(hub, dataset.key).post("/register", project="replaced", resume=True)
    ApiClient(hub, dataset.personal_token).post("/control", action="kick", peer="kicked")
    assert hub.call("POST", "/register", dataset.barred_key, project="pending").status_code == 403

    dataset.mcp_hosts = {"session": McpClient(hub, dataset.key, LEGACY), "handle": McpClient(hub, dataset.key, MODERN)}
    away_host = McpClient(hub, dataset.key, LEGACY)
    for name, host in (dataset.mcp_hosts | {"away": away_host}).items():
        assert host("join", project=name)["project"] == name
    hub.http.delete("/mcp", headers=away_host.headers)


def create_conversation(hub, dataset):
    api, web, alice = (
        get_seat(hub, dataset, "api"),
        get_seat(hub, dataset, "web"),
        ApiClient(hub, dataset.personal_token),
    )
    api.post("/status", status="writing the schema")
    for seat in (api, web):
        seat.post("/channels/join", channel="#plan")
    plan = api.post(
        "/send", to="#plan", content="Zeppelin plan: 数据库 🎈", tags=["design"], payload={"b": 1.5, "a": []}
    )
    dataset.thread_seq = plan["seq"]
    web.post("/send", to="#plan", content="@alice the zeppelin is agreed", reply_to=plan["seq"])
    api.post("/channels/topic", channel="#plan", topic="The plan", pin=plan["seq"])
    api.post("/channels/join", channel="#closed")
    api.post("/channels/leave", channel="#closed", close=True)
    api.post("/floor", action="take", scope="#plan", reason="summing up")
    web.post("/floor", action="raise", scope="#plan")
    for name in ("release notes", "src/api/"):
        api.post("/claims", name=name, ttl=86_400)
    dataset.idempotent_seq = api.post("/send", **IDEMPOTENT_SEND)["seq"]
    web.post("/send", to="human", content="a note for the operators")
    alice.post("/speak", to="api", content="a note from alice")
    alice.post("/control", action="interrupt", peer="web")

    titles = ("Answered?", "Rejected?", "Withdrawn?", "Pending?")
    form_ids = [api.post("/ask", title=title, fields=FORM_FIELDS, to="me")["form_id"] for title in titles]
    answered_id, rejected_id, withdrawn_id, dataset.pending_form_id = form_ids
    alice.post("/forms/answer", form_id=answered_id, answers={"db": "SQLite"})
    alice.post("/forms/answer", form_id=rejected_id, reject=True, reason="not now")
    api.post("/forms/withdraw", form_id=withdrawn_id)


def create_inboxes(hub, dataset):
    """Leave an acknowledged, an unacknowledged and an unread message for `reader`, and unread ones for the others."""
    api, reader = get_seat(hub, dataset, "api"), get_seat(hub, dataset, "reader")
    alice = ApiClient(hub, dataset.personal_token)
    api.post("/send", to="reader", content="acknowledged")
    dataset.ack_seq = reader.get("/receive", timeout=0, ack_seq=0)["messages"][-1]["seq"]
    api.post("/send", to="reader", content="unacknowledged")
    reader.get("/receive", timeout=0, ack_seq=dataset.ack_seq)

    alice.post("/control", action="pause", peer="paused", reason="seat on hold")
    for name in ("reader", "paused", "departed", "away", *dataset.mcp_hosts):
        api.post("/send", to=name, content=f"unread by {name}")
    get_seat(hub, dataset, "departed").post("/leave")
    ApiClient(hub, dataset.paused_personal_token).post("/control", action="pause", reason="room on hold")


def create_settings(hub, dataset, webhook_url):
    with Browser(hub) as browser:
        browser.submit_form("/accounts/login/", username="mallory", password="a failed attempt")
        browser.submit_form("/accounts/login/", username="alice", password=PASSWORD)
        page = browser.submit_form("/operator/main/members/", action="invite", role="operator", life=720, note="dave")
        dataset.invitation_link = re.search(r"http\S+/accounts/link/\?t=[\w-]+", page.text)[0]
        browser.submit_form("/operator/main/keys/", action="revoke", id=dataset.revoked_key_id)
        browser.submit_form("/admin/operations/retention/add/", room=1, days=RETENTION_DAYS)
        page = browser.submit_form("/admin/operations/webhook/add/", room=1, url=webhook_url, _continue="1")
        dataset.webhook_secret = re.search(r"whsec_[\w+/=]+", page.text)[0]
        dataset.cookies = dict(browser.cookies)


def read_roster(caller):
    """A background job closes silent seats at some time after startup, so `closed` is reported as `away`."""
    return [seat | {"state": "away"} if seat["state"] == "closed" else seat for seat in caller.get("/roster")["seats"]]


def read_snapshot(hub, dataset):
    """Return the responses of read-only API calls that together cover the dataset."""
    alice, api = ApiClient(hub, dataset.personal_token), get_seat(hub, dataset, "api")
    paused_room = ApiClient(hub, dataset.paused_personal_token)
    return {
        **{path: alice.get(path) for path in ("/whoami", "/channels", "/floor", "/forms", "/feed")},
        "roster": read_roster(alice),
        "export": alice.get("/export", format="json"),
        "filtered export": alice.get("/export", format="json", seat="api", channel="plan"),
        "paused room": [paused_room.get(path) for path in ("/whoami", "/roster", "/feed")],
        "decisions": api.get("/decisions")["decisions"],
        "claims": api.post("/claims", action="list")["claims"],
        "pin": api.post("/channels/join", channel="#plan")["pinned"],
        "thread": api.get("/history", thread=dataset.thread_seq)["messages"],
        "tag": api.get("/history", tag="design")["messages"],
        "receipts": api.get("/receipts", seq=dataset.ack_seq)["read"],
    }


def count_rows(hub):
    """Return each table's row count, without SQLite's internal and full-text tables."""
    if database_url := hub.env.get("DATABASE_URL"):
        connection = psycopg.connect(database_url)
        query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    else:
        # Read-only, so that closing it does not checkpoint the write-ahead log that a killed hub left.
        connection = sqlite3.connect(f"file:{hub.env['CAUCUS_DATA_DIR']}/caucus.sqlite3?mode=ro", uri=True)
        query = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    with closing(connection):
        tables = [table for (table,) in connection.execute(query).fetchall()]
        return {table: connection.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in tables}
