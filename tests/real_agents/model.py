"""A model on loopback that says what a test tells it to, in the streaming API of each client."""

import itertools
import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE_SECONDS = 45
_QUIET_SECONDS = 3

_numbers = itertools.count(1)


class Turn:
    """One request to the model. The client waits until the test answers it."""

    def __init__(self, api, body):
        self.api = api
        self.body = body
        self.answer = queue.Queue()

    @property
    def text(self):
        """All the text that the model was shown."""
        return "\n".join(_strings(self.body))

    @property
    def news(self):
        """The text added since the model last spoke."""
        return "\n".join(_strings(list(itertools.takewhile(_is_not_from_model, reversed(self._history)))[::-1]))

    @property
    def outside_results(self):
        """The conversation without the results of tools: what has the authority of a user or a developer."""
        return "\n".join(_strings(self._history, skip=_is_result))

    @property
    def bridge_tools(self):
        return self.api.bridge_tools(self.body["tools"])

    def say(self, text):
        self.answer.put(self.api.say(text))

    def call(self, tool, arguments, **place):
        """Call one of the client's own tools."""
        self.answer.put(self.api.call({"name": tool, **place}, json.dumps(arguments)))

    def call_bridge(self, tool, **arguments):
        self.answer.put(self.api.call(self.bridge_tools[tool], json.dumps(arguments)))

    @property
    def _history(self):
        return self.body.get("messages") or self.body["input"]


def _is_not_from_model(item):
    return item.get("role") != "assistant" and item.get("type") != "function_call"


def _is_result(item):
    return item.get("role") == "tool" or item.get("type") in ("tool_result", "function_call_output")


def _strings(value, skip=lambda item: False):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) or (isinstance(value, dict) and not skip(value)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item, skip)


def _with_prefix(names, prefix):
    return {name.removeprefix(prefix): {"name": name} for name in names if name.startswith(prefix)}


class Messages:
    """Anthropic's API, for Claude Code."""

    def bridge_tools(self, tools):
        return _with_prefix([tool["name"] for tool in tools], "mcp__agent-bridge__")

    def say(self, text):
        return self._stream({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    def call(self, tool, arguments):
        block = {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "input": {}, **tool}
        return self._stream(block, {"type": "input_json_delta", "partial_json": arguments}, "tool_use")

    def _stream(self, block, delta, reason):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant", "model": "scripted"}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    """OpenAI's Responses API, for Codex."""

    def bridge_tools(self, tools):
        groups = [group for group in tools if group.get("name") == "mcp__agent_bridge"]
        return {
            tool["name"]: {"namespace": group["name"], "name": tool["name"]}
            for group in groups
            for tool in group["tools"]
        }

    def say(self, text):
        return self._stream(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        )

    def call(self, tool, arguments):
        return self._stream(
            {"type": "function_call", "call_id": f"call_{next(_numbers)}", "arguments": arguments, **tool}
        )

    def _stream(self, item):
        response = {"id": f"resp_{next(_numbers)}"}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]


class Completions:
    """OpenAI's Chat Completions API, for opencode."""

    def bridge_tools(self, tools):
        return _with_prefix([tool["function"]["name"] for tool in tools], "agent-bridge_")

    def say(self, text):
        return self._stream({"content": text}, "stop")

    def call(self, tool, arguments):
        function = {"arguments": arguments, **tool}
        call = {"index": 0, "id": f"call_{next(_numbers)}", "type": "function", "function": function}
        return self._stream({"tool_calls": [call]}, "tool_calls")

    def _stream(self, delta, reason):
        return [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        ]


_APIS = {"/v1/messages": Messages(), "/v1/responses": Responses(), "/v1/chat/completions": Completions()}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        api = _APIS.get(self.path.partition("?")[0])
        if api is None:
            self.send_error(404)
            return
        turn = Turn(api, json.loads(body))
        # A request without tools is for a title or a summary.
        if turn.body.get("tools"):
            self.server.turns.put(turn)
        else:
            turn.say("A title")
        events = turn.answer.get()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class ScriptedModel:
    def __init__(self, case):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.turns = queue.Queue()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        case.addCleanup(self._server.server_close)
        case.addCleanup(self._server.shutdown)

    def stays_unasked(self):
        time.sleep(_QUIET_SECONDS)
        return self._server.turns.empty()

    def next_turn(self):
        """Raises `queue.Empty` if the client asks nothing."""
        return self._server.turns.get(timeout=PATIENCE_SECONDS)
