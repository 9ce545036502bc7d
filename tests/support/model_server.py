"""A scripted model on loopback that speaks the wire formats of OpenAI (both), Anthropic and Google.

It also serves `pages`, to stand in for the web.
"""

import asyncio
import json
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100


class Call:
    """The model calls a tool. Any other answer of the model's is a plain string."""

    def __init__(self, name, /, **args):
        self.name, self.args = name, args

    def as_action(self):
        return json.dumps({"action": {"tool": self.name, "args": self.args}})


@dataclass
class Refusal:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)
    details: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


class ModelServer:
    def __init__(self):
        self.script = deque()
        self.requests = []
        self.context = None
        """How many characters a request may have, and the refusal for a longer one."""
        self.pages = {}
        self.visits = []

    def will(self, *replies):
        self.script.extend(replies)

    async def __aenter__(self):
        app = web.Application(client_max_size=50_000_000)
        app.router.add_post("/v1/chat/completions", self._speaking(_chat))
        app.router.add_post("/v1/responses", self._speaking(_responses))
        app.router.add_post("/v1/messages", self._speaking(_anthropic))
        app.router.add_post("/v1beta/models/{model}:generateContent", self._speaking(_google))
        app.router.add_get("/{page:.*}", self._page)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await asyncio.shield(self._runner.cleanup())

    def _speaking(self, wire):
        async def answer(request):
            body = await request.json()
            self.requests.append(Request(request.path, dict(request.headers), body))
            if self.context and len(self.requests[-1].text) > self.context[0]:
                self.script.appendleft(self.context[1])
            reply = self.script.popleft() if self.script else Refusal(400, "the script has ended")
            if isinstance(reply, web.Response):
                return reply
            if isinstance(reply, Refusal):
                error = {"message": reply.message, "code": reply.status, **reply.details}
                return web.json_response({"error": error}, status=reply.status, headers=reply.headers)
            return wire(reply, {**request.match_info, **body}, f"id{len(self.requests)}")

        return answer

    async def _page(self, request):
        self.visits.append(request)
        if request.path not in self.pages:
            raise web.HTTPNotFound
        content_type, body = self.pages[request.path]
        return web.Response(body=body, headers={"Content-Type": content_type})


def _chat(reply, body, name):
    message = {"role": "assistant", "content": reply}
    if is_call := isinstance(reply, Call):
        function = {"name": reply.name, "arguments": json.dumps(reply.args)}
        message |= {"content": None, "tool_calls": [{"id": name, "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if is_call else "stop"}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    envelope = {"id": name, "object": "chat.completion", "created": 1_760_000_000, "model": body["model"]}
    # OpenRouter names who served the request.
    return web.json_response({**envelope, "choices": [choice], "usage": usage, "provider": "Loopback"})


def _responses(reply, body, name):
    if isinstance(reply, Call):
        item = {"type": "function_call", "call_id": name, "name": reply.name, "arguments": json.dumps(reply.args)}
    else:
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    envelope = {"id": name, "object": "response", "created_at": 1_760_000_000, "model": body["model"]}
    output = [{"id": f"item_{name}", "status": "completed", **item}]
    return web.json_response({**envelope, "status": "completed", "output": output, "usage": usage})


def _anthropic(reply, body, name):
    if isinstance(reply, Call):
        block, stop = {"type": "tool_use", "id": name, "name": reply.name, "input": reply.args}, "tool_use"
        empty, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(reply.args)}
    else:
        block, stop = {"type": "text", "text": reply}, "end_turn"
        empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": reply}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": name, "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
    if not body.get("stream"):
        return web.json_response({**message, "content": [block], "stop_reason": stop})
    events = {
        "message_start": {"message": {**message, "content": []}},
        "content_block_start": {"index": 0, "content_block": empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
        "message_stop": {},
    }
    stream = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events.items())
    return web.Response(text=stream, content_type="text/event-stream")


def _google(reply, body, name):
    part = {"functionCall": {"name": reply.name, "args": reply.args}} if isinstance(reply, Call) else {"text": reply}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    return web.json_response(
        {"responseId": name, "modelVersion": body["model"], "candidates": [candidate], "usageMetadata": usage}
    )
