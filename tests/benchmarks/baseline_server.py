"""The latency baseline: a uvicorn application that only syncs a file and answers pending long polls."""

import asyncio
import os
import sys

import orjson
import uvicorn

waiters = {}


async def deliver_message(to, content, **_):
    # About as much as a commit appends to SQLite's log.
    os.pwrite(log_descriptor, bytes(48_000), 0)
    os.fsync(log_descriptor)
    for name in list(waiters) if to == "all" else [to]:
        waiters.pop(name).set_result({"messages": [{"seq": 1, "kind": "message", "content": content}]})
    # Yield, so that the readers' responses are written first.
    await asyncio.sleep(0)


async def handle_request(scope, data):
    if scope["path"] == "/register":
        return {"token": data["project"]}
    if scope["path"] == "/receive":
        name = dict(scope["headers"])[b"authorization"].decode().removeprefix("Bearer ")
        return await waiters.setdefault(name, asyncio.Future())
    if scope["path"] == "/send":
        await deliver_message(**data)
    elif data.get("params", {}).get("name") == "say":
        await deliver_message(**data["params"]["arguments"])
    return {"result": {"content": [{"text": "{}"}]}}


async def application(scope, receive, send):
    body = orjson.dumps(await handle_request(scope, orjson.loads((await receive())["body"] or b"{}")))
    headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


if __name__ == "__main__":
    log_descriptor = os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY)
    uvicorn.run(application, port=int(sys.argv[2]), lifespan="off", log_level="error")
