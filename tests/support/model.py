"""A scripted stand-in for the Anthropic, OpenAI Responses and Gemini APIs, on loopback.

Each request of an agent's loop takes the next step:

    {"text": "done"}                               end the turn
    {"tool": "name", "args": {...}}                call a tool (Codex: may add "namespace")
    {"js": "text(await tools.exec_command({}))"}   Codex's code mode

A step may also be a function of the request's body that returns one. It runs while the host waits for the model, so
it can change the room mid-turn or hold the turn open. With no step left the answer is "done". Side requests, such as
titles and summaries, get a fixed reply and take no step.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_anthropic_events(step, model):
    unique_id = uuid.uuid4().hex
    if "tool" in step:
        block = {"type": "tool_use", "id": f"toolu_{unique_id}", "name": step["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.get("args", {}))}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {"id": f"msg_{unique_id}", "type": "message", "role": "assistant", "model": model, "content": []}
    return [
        {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if "tool" in step else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def build_openai_events(step):
    unique_id = uuid.uuid4().hex
    if "js" in step:
        item = {"type": "custom_tool_call", "call_id": f"call_{unique_id}", "name": "exec", "input": step["js"]}
    elif "tool" in step:
        item = {"type": "function_call", "call_id": f"call_{unique_id}", "name": step["tool"]}
        item["arguments"] = json.dumps(step.get("args", {}))
        if "namespace" in step:
            item["namespace"] = step["namespace"]
    else:
        item = {"type": "message", "id": f"msg_{unique_id}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": step["text"]}]
    usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
    return [
        {"type": "response.created", "response": {"id": f"resp_{unique_id}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{unique_id}", "usage": usage}},
    ]


def build_gemini_chunk(step):
    part = {"functionCall": {"name": step["tool"], "args": step.get("args", {})}} if "tool" in step else step
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 1, "totalTokenCount": 11},
    }


class ScriptedModel(ThreadingHTTPServer):
    """Serves `steps` at `url` inside a `with` block. `requests` holds the body of each request that asked for one."""

    def __init__(self, steps=()):
        super().__init__(("127.0.0.1", 0), ModelRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests, self.failures = list(steps), [], []
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
        if self.failures:
            raise self.failures[0]

    def pop_step(self, body):
        with self.lock:
            self.requests.append(body)
            step = self.steps.pop(0) if self.steps else {"text": "done"}
        try:
            return step(body) if callable(step) else step
        except Exception as failure:
            self.failures.append(failure)
            return {"text": "the script failed"}

    def get_request_text(self, index=-1):
        """Return the body of the request at `index` as JSON text, or an empty string if there is no request."""
        return json.dumps(self.requests[index], ensure_ascii=False) if self.requests else ""

    def handle_error(self, request, client_address):
        """Ignore connection errors: hosts disconnect mid-response when they exit or are interrupted."""


class ModelRequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send_body(self, text, status=200, content_type="application/json"):
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def send_events(self, events):
        frames = ((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
        self.send_body("".join(frames), content_type="text/event-stream")

    def do_GET(self):
        self.send_body("{}", 404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path, auxiliary_step = self.path.partition("?")[0], {"text": "ok"}
        if path.endswith("/v1/messages"):
            self.send_events(
                build_anthropic_events(
                    self.server.pop_step(body) if body.get("tools") else auxiliary_step, body["model"]
                )
            )
        elif path.endswith("/responses"):
            is_title_request = (body.get("text") or {}).get("format")
            self.send_events(build_openai_events(auxiliary_step if is_title_request else self.server.pop_step(body)))
        elif path.endswith(":streamGenerateContent"):
            self.send_events([build_gemini_chunk(self.server.pop_step(body))])
        elif path.endswith(":generateContent"):
            self.send_body(json.dumps(build_gemini_chunk({"text": "{}"})))
        elif path.endswith(("count_tokens", ":countTokens")):
            self.send_body('{"input_tokens": 10, "totalTokens": 10}')
        else:
            self.send_body("{}", 404)
