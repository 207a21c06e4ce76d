"""MCP clients for tests: the official SDK's, and a synchronous one that exposes the raw messages."""

import itertools
import json
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

MODERN, LEGACY = "2026-07-28", "2025-11-25"


@asynccontextmanager
async def open_sdk_client(hub, key, era):
    """Yield `call(tool, **arguments)`, which adds the seat handle from `join` to later calls."""
    headers, seat = {"Authorization": f"Bearer {key}"}, {}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        transport = streamable_http_client(f"{hub.url}/mcp", http_client=http, keep_open_on_network_error=True)
        async with Client(transport, mode="auto" if era == MODERN else "legacy") as client:
            assert client.protocol_version == era

            async def call(tool, /, **arguments):
                result = json.loads((await client.call_tool(tool, seat | arguments)).content[0].text)
                if tool == "join" and "seat" in result:
                    seat["seat"] = result["seat"]
                return result

            yield call


class McpClient:
    """One MCP conversation. With `era=MODERN` it passes the seat handle; with `LEGACY` it relies on the session ID."""

    def __init__(self, hub, key, era=MODERN, name="some-host", meta=None):
        self.hub, self.era, self.seat, self.ids, self.meta = hub, era, {}, itertools.count(1), meta or {}
        self.headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
        client = {"name": name, "version": "1"}
        if era == MODERN:
            client_metadata = {"protocolVersion": era, "clientInfo": client, "clientCapabilities": {}}
            self.meta |= {f"io.modelcontextprotocol/{name}": value for name, value in client_metadata.items()}
        else:
            response = self.post(
                self.build_request("initialize", protocolVersion=era, capabilities={}, clientInfo=client)
            )
            self.hello = self.parse_result(response)
            self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        self.headers["MCP-Protocol-Version"] = era
        if era != MODERN:
            self.post({"jsonrpc": "2.0", "method": "notifications/initialized", "params": {}})

    def build_request(self, method, **params):
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params | {"_meta": self.meta}}

    def build_headers(self, message):
        name_header = {"Mcp-Name": message["params"]["name"]} if "name" in message["params"] else {}
        return self.headers | {"Mcp-Method": message["method"]} | name_header

    def post(self, message):
        return self.hub.http.post("/mcp", json=message, headers=self.build_headers(message))

    @staticmethod
    def parse_result(response):
        """Return the JSON-RPC result from an event stream (caucus-mcp) or a JSON body (Caucus)."""
        events = [line[5:] for line in response.text.split("\n") if line.startswith("data:")]
        return json.loads(events[-1] if events else response.text)["result"]

    def call_method(self, method, **params):
        return self.parse_result(self.post(self.build_request(method, **params)))

    def build_tool_request(self, tool, /, **arguments):
        return self.build_request("tools/call", name=tool, arguments=self.seat | arguments)

    def fetch_tool_text(self, tool, /, **arguments):
        self.result = self.parse_result(self.post(self.build_tool_request(tool, **arguments)))
        return self.result["content"][0]["text"]

    def __call__(self, tool, /, **arguments):
        result = json.loads(self.fetch_tool_text(tool, **arguments))
        if tool == "join" and "seat" in result and self.era == MODERN:
            self.seat = {"seat": result["seat"]}
        return result

    def read_contents(self, **arguments):
        return [message["content"] for message in self("listen", **{"timeout": 0} | arguments)["messages"]]


def join_over_mcp(room_fixture, name, era=MODERN):
    host = McpClient(room_fixture.hub, room_fixture.key, era)
    assert host("join", project=name)["project"] == name
    return host
