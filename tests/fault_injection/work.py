"""One room's tasks and files. Each task is created with an input file and finished with a result file."""

from hashlib import sha256
from itertools import count
from random import Random

from tests.fault_injection.work_checker import CreatedTask, Download, Hold, StoredTask, WorkRecords

# In bytes. The largest takes several reads of a socket.
FILE_SIZES = (1, 2_000, 40_000, 300_000)


class RoomWork:
    def __init__(self, room_fixture, agents, counts, seed):
        self.room_fixture, self.agents, self.counts, self.seed = room_fixture, agents, counts, seed
        self.records, self.key_numbers = WorkRecords(), count(1)

    def _generate_key(self):
        return f"work-{next(self.key_numbers)}"

    async def _prepare_file(self, agent, key):
        """Return the value for the parameter `files`, and the digest of the file's bytes."""
        random = Random(f"{self.seed} {key}")
        content = random.randbytes(random.choice(FILE_SIZES))
        return [await agent.prepare_file(f"{key}.bin", content)], sha256(content).hexdigest()

    async def create_task(self, name):
        agent, key = self.agents[name], self._generate_key()
        files, digest = await self._prepare_file(agent, key)
        result = await agent.call_task(action="create", title=key, files=files, idempotency_key=key)
        self.records.created_tasks.append(CreatedTask(result["task_id"], key, digest))
        self.counts["tasks created"] += 1
        self.counts["files attached"] += 1

    async def take_task(self, name):
        """Take the next ready task and download its input. Return the `Hold`, or None if no task is ready."""
        agent = self.agents[name]
        conversation_id = agent.conversation_id
        result = await agent.call_task("no_ready_task", action="take", idempotency_key=self._generate_key())
        if "error" in result:
            return None
        for file in result.get("files", ())[:1]:
            digest = sha256(await agent.download_file(file["file_id"])).hexdigest()
            self.records.downloads.append(Download(result["task_id"], name, digest))
        self.records.holds.append(hold := Hold(result["task_id"], name, conversation_id))
        return hold

    async def finish_task(self, hold):
        """Finish the task of `hold`, and then try again under a new key, which the hub must refuse."""
        agent, key = self.agents[hold.seat_name], self._generate_key()
        files, digest = await self._prepare_file(agent, key)
        if await self._send_done(hold, key, files):
            hold.result_digest = digest
            self.counts["files attached"] += 1
        hold.is_interrupted = hold.conversation_id is None or hold.conversation_id != agent.conversation_id
        self.counts["tasks held across a restart"] += hold.is_interrupted
        if hold.result_digest:
            await self._send_done(hold, self._generate_key(), [])

    async def _send_done(self, hold, key, files):
        """Return whether the hub confirmed it."""
        arguments = {"action": "done", "task_id": hold.task_id, "files": files, "idempotency_key": key}
        result = await self.agents[hold.seat_name].call_task("task_taken", "task_finished", **arguments)
        if is_confirmed := "error" not in result:
            self.records.finished_task_ids.append(hold.task_id)
        return is_confirmed

    async def finish_remaining_tasks(self):
        """A released task that is taken again uses up a `take`, which leaves another task open."""
        for _ in self.records.created_tasks:
            if not (hold := await self.take_task(next(iter(self.agents)))):
                return
            await self.finish_task(hold)

    def read_stored_tasks(self):
        """Read every task, and download its files, as the room's owner."""
        owner, page = self.room_fixture.owner_client, {"before": 0}
        while "before" in page:
            page = owner.get("/tasks", before=page["before"])
            for summary in page["tasks"]:
                task = owner.get("/tasks", task_id=summary["task_id"])
                paths = [f"/files/{file['file_id']}" for file in task.get("files", ())]
                responses = [owner.hub.call("GET", path, owner.bearer) for path in paths]
                digests = [sha256(response.content).hexdigest() for response in responses if response.is_success]
                self.records.stored_tasks.append(StoredTask(task["task_id"], task["title"], task["status"], digests))
