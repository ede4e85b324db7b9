"""One request to the Messages API: streamed, cached, priced, and retried while the fault may pass."""

import asyncio
import gc
import os
import random
import sys
import time
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from orchestrator.errors import Attention, BadInput
from orchestrator.journal import AgentState, Journal
from orchestrator.journal import events as ev
from orchestrator.records import Usage
from orchestrator.settings import Settings
from orchestrator.workspace import off_loop

if TYPE_CHECKING:  # the SDK takes seconds to import, and a replay never needs it
    from anthropic import APIStatusError, AsyncAnthropic
    from anthropic.types import Message

MAX_TOKENS = 32_000
CONTEXT_FULL = "model_context_window_exceeded"
# A tool call in such a reply may be incomplete, so the reply never enters the conversation.
THROWN_AWAY = ("max_tokens", "schema_enforcement_failed", "refusal", CONTEXT_FULL)
_TOO_LONG = ("prompt is too long", "context window", "exceed_context_size")


class Rejected(Exception):
    """The API will never take this one request."""


def require_access(settings: Settings) -> None:
    """Refuse to start without a way to pay."""
    if settings.scripted and urlsplit(os.environ.get("ANTHROPIC_BASE_URL", "")).hostname != "127.0.0.1":
        raise BadInput("This run belongs to the scripted demo; start another with `buildbook demo`.")
    if not (os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN") or _has_profile()):
        raise BadInput("There is no API key; set ANTHROPIC_API_KEY, or try `buildbook demo`, which needs none.")


def _has_profile() -> bool:
    from anthropic import Anthropic, AnthropicError

    try:
        return Anthropic().credentials is not None
    except AnthropicError:
        return False


def dollars(settings: Settings, model: str, usage: Usage) -> float:
    import genai_prices

    prompt = usage.input + usage.cache_read + usage.cache_write
    if price := settings.prices.get(model):
        weighted = usage.input + 0.1 * usage.cache_read + 1.25 * usage.cache_write
        return (weighted * price.input + usage.output * price.output) / 1e6
    tokens = genai_prices.Usage(
        input_tokens=prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    try:
        return float(genai_prices.calc_price(tokens, model, provider_id="anthropic").total_price)
    except LookupError:
        raise BadInput(
            f'The price of {model} is unknown, so the budget could not hold; add [prices."{model}"] '
            "with `input` and `output` (USD for a million tokens) to buildbook.toml."
        ) from None


def _connect(settings: Settings) -> "AsyncAnthropic":
    first = "anthropic" not in sys.modules
    from anthropic import AsyncAnthropic

    require_access(settings)
    for _, model in settings.models:
        if model:
            dollars(settings, model, Usage())
    client = AsyncAnthropic(max_retries=0)
    _ = client.messages  # loads the rest of the SDK while still off the event loop
    if first:
        gc.freeze()  # or each full collection walks the SDK's types, and stalls the controls for 200 ms
    return client


class Model:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._client: AsyncAnthropic | None = None
        self._connecting = asyncio.Lock()

    async def connect(self) -> "AsyncAnthropic":
        async with self._connecting:
            self._client = self._client or await off_loop(_connect, self._journal.state.settings)
            return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None

    async def reply(self, agent: AgentState) -> None:
        """Get the agent's next turn into the journal."""
        client = await self.connect()
        from anthropic import APIConnectionError, APIStatusError
        from httpx2 import TransportError

        state, failing_since = self._journal.state, None
        for failures in count():
            if state.usd >= state.settings.budget:
                raise Attention(
                    f"The budget of ${state.settings.budget:g} is spent; "
                    "raise it with `buildbook run --budget USD`, or with `budget` in the notebook."
                )
            wait = min(60, 0.25 * 2 ** min(failures, 8)) * random.uniform(0.75, 1.25)
            try:
                if await self._stream(client, agent):
                    return
                fault = "the reply was cut off"
            except (APIConnectionError, TransportError, ValueError) as error:  # ValueError: garbled tool input
                fault = str(error).rstrip(".") or "the connection failed"
            except APIStatusError as error:
                if error.status_code == 413 or any(words in str(error.body) for words in _TOO_LONG):
                    self._journal.append(
                        ev.Replied(agent=agent.opening.agent, content=(), stop_reason=CONTEXT_FULL, usage=Usage())
                    )
                    return
                fault = _passing_fault(error, agent.opening.model)
                if (asked := error.response.headers.get("retry-after", "")).isdecimal():
                    wait = max(wait, int(asked))
            failing_since = failing_since or time.monotonic()
            if time.monotonic() + wait - failing_since > state.settings.retry_for:
                raise Attention(f"The API keeps failing ({fault}); go on later with `buildbook run`.")
            await asyncio.sleep(wait)

    async def _stream(self, client: "AsyncAnthropic", agent: AgentState) -> bool:
        """Whether a whole reply came. What a broken one cost is recorded too."""
        opening, started = agent.opening, time.monotonic()
        request: dict[str, Any] = {
            "model": opening.model,
            "max_tokens": MAX_TOKENS,
            "tools": list(opening.tools),
            "system": [
                {"type": "text", "text": part, "cache_control": {"type": "ephemeral"}} for part in opening.system
            ],
            "messages": agent.messages,
            "cache_control": {"type": "ephemeral"},
            "output_config": {"effort": opening.effort},
        }
        headers = {"X-Buildbook-Role": opening.role} | ({"X-Buildbook-Task": opening.task} if opening.task else {})
        message: Message | None = None
        try:
            async with client.messages.stream(**request, extra_headers=headers) as stream:
                async for _ in stream:
                    message = stream.current_message_snapshot
        finally:
            if message:
                self._record(agent, message, time.monotonic() - started)
        return bool(message and message.stop_reason)

    def _record(self, agent: AgentState, message: "Message", seconds: float) -> None:
        usage = Usage(
            input=message.usage.input_tokens,
            output=message.usage.output_tokens,
            cache_read=message.usage.cache_read_input_tokens or 0,
            cache_write=message.usage.cache_creation_input_tokens or 0,
            seconds=seconds,
        )
        usage += Usage(usd=dollars(self._journal.state.settings, agent.opening.model, usage))
        kept = message.content if message.stop_reason and message.stop_reason not in THROWN_AWAY else []
        content = tuple(
            block.to_dict(mode="json", exclude_none=True)
            for block in kept
            if block.type != "text" or block.text.strip()
        )
        reason = message.stop_reason or ""
        self._journal.append(ev.Replied(agent=agent.opening.agent, content=content, stop_reason=reason, usage=usage))


def _passing_fault(error: "APIStatusError", model: str) -> str:
    """Describe a fault that is worth waiting out; raise for one that is not."""
    status, said = error.status_code, " ".join((error.api_message or error.message).split()).rstrip(".")[:300]
    if status in (401, 403):
        raise BadInput(f"The API refused the key ({said}); set a working ANTHROPIC_API_KEY and run again.")
    if status == 404:
        raise BadInput(f"The API does not offer {model} ({said}); choose another under [models] in buildbook.toml.")
    if status == 402 or (error.error_code or "").endswith("spend_limit_reached"):
        raise Attention(f"The account cannot pay ({said}); add credit or raise its limit, then `buildbook run`.")
    if status in (200, 408, 409, 429) or status >= 500:
        return said
    raise Rejected(f"the API refused its request to {model} ({said})")
