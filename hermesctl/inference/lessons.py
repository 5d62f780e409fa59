"""Reading a member's refusal for something that we can do differently, then and from then on."""

import re
from dataclasses import astuple

from hermesctl.fleet.failures import Outcome
from hermesctl.inference.members import Traits
from hermesctl.inference.request import ChatRequest

_UNWANTED = re.compile(
    r"unsupported|not (be )?(supported|permitted|allowed)|extra.(input|forbidden)|unknown|unrecogni"
    r"|unexpected|does not support"
)
_NO_VISION = re.compile(
    r"support (image|vision|multimodal)(?! (type|format|url|size))|not (a )?multi.?modal"
    r"|(image inputs?|images|vision|multimodal) (is |are )?(not|only) (supported|enabled)"
    r"|unknown variant .image_url|image_url is only supported|content must be a string"
)
_NO_TOOLS = re.compile(
    r"(not|that) support (tool|function)(s\b|.use|.call)|tools param requires"
    r"|(tools|tool.use|(tool|function).calling).? (is |are )?not (supported|enabled)"
)
_CONTEXT = re.compile(
    r"(?:context (?:length|window|size|limit)(?: is| of)?|maximum prompt length is|n_ctx"
    r"|limit(?: of| is)?|tokens >|tokens allowed)\W{1,3}(\d{3,8})\b"
)
_OUTPUT = re.compile(r"max.(completion.|output.|new.)?tokens|output tokens|completion tokens")
# Tuning that a conversation can do without.
_OPTIONAL = ("stream_options", "reasoning_effort", "parallel_tool_calls", "store", "service_tier")


def learn(traits: Traits, request: ChatRequest, outcome: Outcome, text: str) -> bool:
    """Whether the refusal changed what we know, so that the request is worth another look."""
    if outcome.kind not in ("bad_request", "context_too_long", "model_gone", "no_credit"):
        return False
    said = re.sub(r"(?<=\d),(?=\d{3})", "", text[:4000].lower())
    before = _knowledge(traits)
    if "images" in request.history.quirks and _NO_VISION.search(said):
        traits.vision = False
    elif request.tools_size and _NO_TOOLS.search(said):
        traits.tools = False
    elif outcome.kind == "context_too_long":
        _learn_context(traits, request, said)
    elif request.max_tokens and _OUTPUT.search(said):
        _learn_output(traits, request, said)
    elif outcome.kind == "bad_request":
        _learn_dialect(traits, said)
    return _knowledge(traits) != before


def _knowledge(traits: Traits) -> tuple[object, ...]:
    limits = (traits.context, traits.max_output, traits.bytes_per_token)
    return (*limits, traits.vision, traits.tools, astuple(traits.dialect))


def _learn_context(traits: Traits, request: ChatRequest, said: str) -> None:
    stated = int(found[1]) if (found := _CONTEXT.search(said)) else None
    if stated and stated != traits.context:
        traits.context = stated
    elif stated:
        traits.bytes_per_token = max(traits.bytes_per_token * 0.7, 1)  # we counted too few
    elif (traits.output_limit(request) or 0) > 4096:
        traits.max_output = 4096  # the room asked for the reply may be all that is too large
    else:
        traits.context = max(traits.tokens(request.size) * 3 // 4, 2048)


def _learn_output(traits: Traits, request: ChatRequest, said: str) -> None:
    asked = traits.output_limit(request) or 0
    lower = [n for n in map(int, re.findall(r"\b\d{4,7}\b|(?<=afford )\d+", said)) if n < asked]
    if "use 'max_completion_tokens'" in said or "max_completion_tokens' instead" in said:
        traits.dialect.token_field = "max_completion_tokens"
    elif lower:
        traits.max_output = max(lower) if max(lower) >= 1024 else traits.max_output
    elif _UNWANTED.search(said) and "max_completion_tokens" in said:
        renamed = "max_completion_tokens" in request.fields
        traits.dialect.token_field = "max_tokens" if renamed else "max_completion_tokens"
    elif asked > 4096:
        traits.max_output = 4096


def _learn_dialect(traits: Traits, said: str) -> None:
    dialect, unwanted = traits.dialect, bool(_UNWANTED.search(said))
    if re.search(r"reasoning_content|\.reasoning\b|'reasoning'", said):
        dialect.reasoning = "strip" if unwanted else "pad"
    elif re.search("thought.signature|extra_content", said):
        dialect.signatures = not unwanted
    elif re.search(r"tool.call.id.*(length of 9|9 char|\{9\})", said):
        dialect.short_ids = True
    elif unwanted and re.search(r"additional_?properties|\$schema", said):
        dialect.plain_schemas = True
    elif re.search("non-empty|not be empty|either content or tool_calls", said):
        dialect.tidy = True
    elif unwanted:
        dialect.dropped |= {name for name in _OPTIONAL if re.search(rf"\b{name}\b", said)}
