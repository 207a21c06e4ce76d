"""How the bridge reads a tool's declaration of local arguments."""

import pytest

from caucus_client.bridge.local_arguments import ToolCatalog

pytestmark = [pytest.mark.once, pytest.mark.anyio]


async def test_a_condition_limits_uploads_to_matching_calls():
    declaration = {"upload": ["path"], "when": {"action": "put"}}
    catalog = ToolCatalog(hub=None, ledger=None)
    catalog.record_tool_list(
        {"result": {"tools": [{"name": "a", "inputSchema": {}, "_meta": {"caucus/local": declaration}}]}}
    )
    local_arguments = await catalog.get_local_arguments({"name": "a"})
    assert local_arguments.applies_to({"action": "Put", "path": "a.txt"})
    assert not local_arguments.applies_to({"action": "get", "path": "a.txt"})
