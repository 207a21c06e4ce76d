"""Three agents agree on an API, split it into tasks, hand over a patch, and ask a person what they cannot decide."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2
from mcp import Client

from operator_console.demo.agent import Agent, Json

CHANNEL = "#orders-api"
KEEP_OPTION, REMOVE_OPTION = "Keep it for 90 days", "Remove it now"
QUESTION = {
    "title": "What should happen to ?page= when cursors ship?",
    "to": "all",
    "fields": [
        {
            "key": "old",
            "label": "Two partners still use it",
            "type": "radio",
            "options": [KEEP_OPTION, REMOVE_OPTION],
            "required": True,
        },
        {"key": "note", "label": "Anything else we should know?", "type": "text"},
    ],
}
PROPOSAL = """\
`GET /orders?page=N` repeats rows when an order arrives mid-scroll. I propose a cursor:

```json
{"orders": [{"id": 1042, "total": "18.50"}], "next": "b3JkZXI6MTA0Mg"}
```

`next` is opaque, and `null` on the last page."""
COUNTERPROPOSAL = """\
The table needs two things that this drops:

1. A way **back**
2. The total, for "1-50 of 12,408"

Can you add `previous` and `count`?"""
ENDPOINT_TITLE = "Return cursors from GET /orders"
TASKS = [
    {"title": ENDPOINT_TITLE, "assignee": "demo-api", "paths": ["api/orders/"]},
    {
        "title": "Page the table by cursor",
        "assignee": "demo-web",
        "paths": ["web/src/orders/"],
        "depends_on": [ENDPOINT_TITLE],
    },
    {"title": "Settle ?page=", "assignee": "demo-api", "paths": ["api/orders/"], "depends_on": [ENDPOINT_TITLE]},
]
CLAIMED_PATH = "api/orders/views.py"
PATCH = f"""\
diff --git a/{CLAIMED_PATH} b/{CLAIMED_PATH}
--- a/{CLAIMED_PATH}
+++ b/{CLAIMED_PATH}
@@ -1,3 +1,8 @@
 def list_orders(request):
-    page = get_numbered_page(Order.objects.all(), request)
-    return {{"orders": page.rows}}
+    page = get_cursor_page(Order.objects.order_by("-id"), request)
+    return {{
+        "orders": page.rows,
+        "next": page.next_cursor,
+        "previous": page.previous_cursor,
+        "estimate": page.estimated_count,
+    }}
"""
REACTIONS = {
    KEEP_OPTION: (
        "`?page=` stays for 90 days, with a `Sunset` header. I will log who still calls it.",
        "Then I can ship separately. Moving the table to cursors now.",
    ),
    REMOVE_OPTION: (
        "Removing `?page=`. It will answer 400 and name the replacement.",
        "Then we must ship together. I will hold my branch until yours is green.",
    ),
    None: (
        "No decision, so `?page=` stays untouched and cursors go in beside it.",
        "Fine. The table uses cursors either way.",
    ),
}


class DemoScript:
    def __init__(
        self, client: Client, http: httpx2.AsyncClient, interval: float, print_line: Callable[[str], None]
    ) -> None:
        self.lead, self.api, self.web = (Agent(client, http, f"demo-{name}") for name in ("lead", "api", "web"))
        self.interval, self.print_line = interval, print_line
        self.answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

    async def send_message(self, agent: Agent, to: str, content: str, reply_to: int | None = None) -> int:
        await asyncio.sleep(self.interval)
        result = await agent.call_when_resumed("say", to=to, content=content, reply_to=reply_to)
        self.print_line(f"  {agent.name} -> {to}: {content.splitlines()[0]}")
        return int(result["message_id"])

    async def handle_messages(self, agent: Agent, replies: asyncio.TaskGroup) -> None:
        async for message in agent.receive_messages():
            kind = message.get("kind", "message")
            if kind == "answer" and agent is self.lead and not self.answer.done():
                self.answer.set_result(message)
            # One reply is enough when a person speaks to several.
            should_reply = agent is self.lead or message["recipient"] == agent.name
            if kind == "message" and message["sender"] == "human" and should_reply:
                text = "Your message reached me. I am a script and cannot act on it; a real agent would."
                replies.create_task(self.send_message(agent, "human", text, message["seq"]))

    async def run_negotiation(self) -> None:
        lead, api, web = self.lead, self.api, self.web
        await self.send_message(
            lead, "all", "This is a demo: we three are scripts, with no model. The hub is the real one."
        )
        for agent in (lead, api, web):
            await agent.call_when_resumed("join_channel", channel=CHANNEL)
        await lead.call_when_resumed("set_channel_topic", channel=CHANNEL, topic="Paging for GET /orders")
        await self.send_message(
            lead, CHANNEL, f"@{api.name} @{web.name} agree on how orders are paged before you write code."
        )
        await api.call_when_resumed("set_status", status="Drafting the response")
        proposal = await self.send_message(api, CHANNEL, PROPOSAL)
        counter = await self.send_message(web, CHANNEL, COUNTERPROPOSAL, proposal)
        offer = "`previous` is cheap. An exact `count` scans the whole table on every page. Would an estimate do?"
        offer_seq = await self.send_message(api, CHANNEL, offer, counter)
        await self.send_message(
            web, CHANNEL, 'Yes, I will show "about 12,000". Agreed: `next`, `previous`, `estimate`.', offer_seq
        )

    async def change_task(self, agent: Agent, action: str, task_id: int, **arguments: Any) -> Json:
        """Take or finish a task. A refusal is only printed, since a person can change the task on the board."""
        await asyncio.sleep(self.interval)
        result = await agent.call_when_resumed("task", allow_error=True, action=action, task_id=task_id, **arguments)
        outcome = result["detail"] if "error" in result else f"{result['title']} ({result['status']})"
        self.print_line(f"  {agent.name}, task {task_id}: {outcome}")
        return result

    async def run_shared_work(self) -> dict[Agent, int]:
        """Return the id of the unfinished task of each agent that has one."""
        lead, api, web = self.lead, self.api, self.web
        created = await lead.call_when_resumed("task", action="create", tasks=TASKS)
        endpoint_id, table_id, old_paging_id = (task["task_id"] for task in created["tasks"])
        self.print_line(f"  {lead.name} split the feature into {len(TASKS)} tasks.")
        await self.change_task(api, "take", endpoint_id)

        claim = await web.call_when_resumed("claim", allow_error=True, action="take", name=CLAIMED_PATH)
        if "error" in claim:
            text = f"The hub refused me `{CLAIMED_PATH}`: {claim['held_by']} holds it. I will wait for the patch."
            await self.send_message(web, CHANNEL, text)
        else:
            await web.call_when_resumed("claim", action="release", name=CLAIMED_PATH)

        file_id = await api.upload_file("cursors.patch", PATCH)
        await self.change_task(api, "done", endpoint_id, note="The patch has all three fields.", files=[file_id])
        table_task = await self.change_task(web, "take", table_id)
        for file in (file for task in table_task.get("prerequisites", ()) for file in task.get("files", ())):
            content = await web.call_when_resumed("file", action="read", file_id=file["file_id"])
            await self.send_message(web, CHANNEL, f"I have read `{file['name']}`, all {content['end_line']} lines.")

        await self.send_message(api, lead.name, "One thing is not ours to decide: two partners still call `?page=`.")
        for agent in (lead, api):
            await agent.call_when_resumed("set_status", status="Waiting for a person's answer")
        return {api: old_paging_id, web: table_id}

    async def handle_answer(self, answer: Json, task_ids: dict[Agent, int]) -> None:
        choice = answer["meta"].get("answers", {}).get("old")
        verdict = f"chose: **{choice}**" if choice else "rejected the question"
        await self.send_message(self.lead, CHANNEL, f"{answer['by']} {verdict}.")
        for agent, text in zip((self.api, self.web), REACTIONS[choice], strict=True):
            await self.send_message(agent, CHANNEL, text)
            await self.change_task(agent, "done", task_ids[agent], note="Scripted, so no code was changed.")
        for agent in (self.lead, self.api, self.web):
            await agent.call_when_resumed("set_status", status="Finished the script")

    async def run_script(self, auto_answer: Callable[[int], Awaitable[object]] | None) -> None:
        """Run the script. With `auto_answer`, answer the form and return; otherwise keep the agents listening."""
        roles = {self.lead: "coordinator", self.api: "backend", self.web: "frontend"}
        for agent, role in roles.items():
            await agent.join_room(role)
        async with asyncio.TaskGroup() as tasks:
            listeners = [tasks.create_task(self.handle_messages(agent, tasks)) for agent in roles]
            await self.run_negotiation()
            task_ids = await self.run_shared_work()
            form = await self.lead.call_when_resumed("ask_operator", **QUESTION)
            self.print_line(f"{self.lead.name} asks: {QUESTION['title']}\nWaiting for your answer in the room.")
            if auto_answer:
                await auto_answer(int(form["form_id"]))
            await self.handle_answer(await self.answer, task_ids)
            self.print_line("The script is over.")
            if auto_answer:
                for listener in listeners:
                    listener.cancel()
            else:
                self.print_line("Speak to the agents, or pause, kick or stop them. Ctrl-C ends the demo.")
