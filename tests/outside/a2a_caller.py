"""Callers of the A2A interface: the official client, and plain JSON-RPC for what that would not send."""

import asyncio
import uuid

import httpx


def message(*parts, skill=None, **more):
    parts = [{"text": each} if isinstance(each, str) else each for each in parts]
    return {
        "messageId": uuid.uuid4().hex,
        "role": "ROLE_USER",
        "parts": parts,
        "metadata": {"skill": skill} if skill else {},
        **more,
    }


class Caller:
    def __init__(self, url, token):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}"}

    def __call__(self, method, **params):
        """The result, or the error's code."""
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {**self.headers, "A2A-Version": "1.0"}
        answer = httpx.post(f"{self.url}/a2a", json=body, headers=headers, trust_env=False, timeout=60).json()
        self.error = answer.get("error", {}).get("message")
        return answer["error"]["code"] if "error" in answer else answer["result"]

    def send(self, sent, **configuration):
        answer = self("SendMessage", message=sent, configuration={"returnImmediately": True, **configuration})
        return answer if isinstance(answer, int) else answer["task"]

    def state(self, task):
        return self("GetTask", id=task["id"])["status"]["state"].removeprefix("TASK_STATE_")

    def stream(self, heard, *, sent=None, task_id=None):
        """With the official client, which finds its way by the card. Each event is added to `heard` as it comes."""
        from a2a import types
        from a2a.client import ClientConfig, create_client
        from google.protobuf.json_format import MessageToDict, ParseDict

        async def listen():
            async with httpx.AsyncClient(headers=self.headers, trust_env=False, timeout=120) as http:
                client = await create_client(self.url, client_config=ClientConfig(httpx_client=http))
                if sent:
                    events = client.send_message(ParseDict({"message": sent}, types.SendMessageRequest()))
                else:
                    events = client.subscribe(types.SubscribeToTaskRequest(id=task_id))
                async for event in events:
                    heard.append(MessageToDict(event))

        asyncio.run(listen())


def states_in(heard):
    told = (each.get("task") or each.get("statusUpdate") for each in heard)
    return [each["status"]["state"].removeprefix("TASK_STATE_") for each in told if each]
