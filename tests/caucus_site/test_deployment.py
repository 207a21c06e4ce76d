"""The Compose file's hub, run as a plain process with the same command and variables, behind the real Caddy."""

import fnmatch
import json
import re
import shutil
import ssl
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from websockets.sync.client import connect as websocket

from tests.caucus_site.hub_factory import sign_in, wait_for_health
from tests.support.hub import Hub, RoomFixture, reserve_port, wait_until
from tests.support.mcp import join_over_mcp
from tests.support.services import Postgres, Redis
from tests.support.tools import ROOT, install_conda_packages
from tests.support.waiting import run_in_background, start_long_poll

pytestmark = pytest.mark.once
PASSWORDS = "CAUCUS_DATABASE_PASSWORD=a/password@with:signs\nCAUCUS_REDIS_PASSWORD=0123abcd\n"
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def get_program_path(name):
    return install_conda_packages("caddy=2.11", "docker-compose=5") / name


def run_compose_config(directory, env_file):
    shutil.copy(ROOT / "compose.yaml", directory)
    (directory / ".env").write_bytes(env_file.encode())
    command = [get_program_path("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=directory, env={"HOME": str(directory)}, capture_output=True, text=True)


class ComposeHub(Hub):
    """The Compose file's hub, with loopback addresses for the other services and the proxy."""

    def __init__(self, directory, service, postgres, redis):
        environment = service["environment"]
        overrides = {
            "DATABASE_URL": environment["DATABASE_URL"].replace("postgres:5432", f"127.0.0.1:{postgres.port}"),
            "REDIS_URL": environment["REDIS_URL"].replace("redis:6379", f"127.0.0.1:{redis.port}"),
            "CAUCUS_TRUSTED_PROXIES": environment["CAUCUS_TRUSTED_PROXIES"] + ",127.0.0.1",
        }
        super().__init__(directory, environment | overrides | {"HOME": str(directory)})
        self.arguments = [word.replace("0.0.0.0", "127.0.0.1") for word in service["command"]]

    def build_command(self):
        return [Path(sys.executable).with_name(self.arguments[0]), *self.arguments[1:], "--port", str(self.port)]


class ComposeRedis(Redis):
    def __init__(self, service):
        super().__init__()
        self.options = service["command"][1:]

    def build_command(self):
        return super().build_command() + self.options


def initialize_postgres(postgres, environment):
    with postgres.connect() as connection:
        connection.autocommit = True
        connection.execute(f"CREATE DATABASE {environment['POSTGRES_USER']}")
        connection.execute(f"ALTER ROLE {environment['POSTGRES_USER']} PASSWORD '{environment['POSTGRES_PASSWORD']}'")
        (postgres.directory / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")
        connection.execute("SELECT pg_reload_conf()")


def start_caddy(directory, service, hub):
    """For localhost, Caddy signs its own certificate without contacting a certificate authority."""
    text = (ROOT / "deploy/Caddyfile").read_text().replace("hub:8000", f"127.0.0.1:{hub.port}")
    (directory / "Caddyfile").write_text(
        text.replace("{", f"{{\ndefault_bind 127.0.0.1\nhttp_port {reserve_port()}", 1)
    )
    with (directory / "caddy.log").open("wb") as log:
        env = service["environment"] | {"HOME": str(directory)}
        return subprocess.Popen([get_program_path("caddy"), "run"], cwd=directory, env=env, stdout=log, stderr=log)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory, domain = tmp_path_factory.mktemp("site"), f"localhost:{reserve_port()}"
    result = run_compose_config(directory, f"CAUCUS_DOMAIN={domain}\n{PASSWORDS}CAUCUS_ACCESS_LOG=true\n")
    assert (result.returncode, result.stderr) == (0, "")
    services = json.loads(result.stdout)["services"]
    with ExitStack() as stack:
        postgres, redis = stack.enter_context(Postgres()), stack.enter_context(ComposeRedis(services["redis"]))
        initialize_postgres(postgres, services["postgres"]["environment"])
        hub = stack.enter_context(ComposeHub(directory, services["hub"], postgres, redis))
        stack.callback(stack.enter_context(start_caddy(directory, services["proxy"], hub)).kill)
        wait_until(lambda: "certificate obtained successfully" in (directory / "caddy.log").read_text())
        tls = ssl.create_default_context(cafile=next(directory.rglob("root.crt")))

        def create_client(source="127.0.0.1"):
            transport = httpx2.HTTPTransport(verify=tls, local_address=source)
            return httpx2.Client(base_url=f"https://{domain}", transport=transport, timeout=40, trust_env=False)

        proxied_hub = Hub(directory)
        proxied_hub.http, proxied_hub.env = create_client(), hub.env
        room_fixture = RoomFixture.create_with_commands(proxied_hub)
        yield SimpleNamespace(
            hub=hub, room_fixture=room_fixture, create_client=create_client, tls=tls, domain=domain, services=services
        )


def test_only_the_proxy_is_published(site):
    assert [name for name, service in site.services.items() if "ports" in service] == ["proxy"]


def test_check_deploy_reports_no_issues(site):
    assert "no issues" in site.hub.run_management_command("check", "--deploy", "--fail-level", "WARNING")


def test_agents_talk_through_the_proxy(site):
    wait_for_health(site.room_fixture.hub, 200, database="ok", redis="ok")
    api, web = join_over_mcp(site.room_fixture, "api"), site.room_fixture.join_agent("web")
    assert f"https://{site.domain}/watch" in web.joined["watch"]
    waiting = start_long_poll(site.room_fixture, "web", web.read_contents, 25)
    api("say", to="web", content="hello")
    assert waiting.result(15) == ["hello"]
    assert web.expect_error("POST", "/send", to="api", content="x" * 300_000)["error"] == "too_large"


def test_a_person_signs_in_and_opens_the_console_through_the_proxy(site):
    browser, room = site.create_client(), f"/operator/{site.room_fixture.name}/"
    sign_in(browser, site.hub.run_management_command("signin", "alice"))
    page = browser.get(room)
    assert "max-age" in page.headers["Strict-Transport-Security"]
    assert {cookie.secure for cookie in browser.cookies.jar} == {True}
    assets = re.findall(r'(?:src|href)="(/static/[^"]+)"', page.text)
    assert {browser.get(asset).status_code for asset in assets} == {200}
    options = {"ssl": site.tls, "origin": f"https://{site.domain}", "proxy": None}
    cookie = {"Cookie": f"caucus_session={browser.cookies['caucus_session']}"}
    with websocket(f"wss://{site.domain}{room}socket", additional_headers=cookie, **options) as socket:
        socket.send("{}")
        assert "head" in json.loads(socket.recv(20))


def test_the_hub_learns_a_clients_address_from_the_proxy_and_not_from_the_client(site):
    site.create_client("127.0.0.2").get("/protocol", headers={"X-Forwarded-For": "127.0.0.3"})
    [line] = wait_until(lambda: [line for line in site.hub.log.read_text().splitlines() if '"/protocol"' in line])
    assert json.loads(line)["client"] == "127.0.0.2"


def test_the_proxy_holds_a_send_while_the_hub_restarts(site):
    docs, ops = site.room_fixture.join_agent("docs"), site.room_fixture.join_agent("ops")
    site.hub.process.terminate()
    assert site.hub.process.wait(15) == 0
    sending = run_in_background(docs.say, "ops", "held")
    site.hub.start()
    assert sending.result()["delivered_to"] == ["ops"]
    assert ops.read_contents() == ["held"]


def test_the_images_health_check_passes_only_while_the_hub_answers(site):
    [_, *arguments] = json.loads(re.search(r"HEALTHCHECK.*\\\n +CMD (.*)", DOCKERFILE)[1])
    for port, status in ((site.hub.port, 0), (reserve_port(), 1)):
        command = [sys.executable, *(argument.replace("8000", str(port)) for argument in arguments)]
        assert subprocess.run(command, capture_output=True).returncode == status


def test_compose_names_a_missing_variable(tmp_path):
    assert "put the hub's host name in .env" in run_compose_config(tmp_path, PASSWORDS).stderr


def test_the_build_context_has_what_the_wheel_needs_and_no_secrets():
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    included_paths, project = (
        [rule[1:] for rule in rules if rule[0] == "!"],
        tomllib.loads((ROOT / "pyproject.toml").read_text()),
    )
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {"pyproject.toml", project["project"]["readme"], *(name.split("/")[0] for name in packages)} <= set(
        included_paths
    )
    assert "*" in rules and not any(fnmatch.fnmatch(".env", name) for name in included_paths)
