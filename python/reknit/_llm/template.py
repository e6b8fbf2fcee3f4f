"""A model's chat template, in the Jinja that LiteRT-LM applies.

The runtime gives each message as a list of parts, defines no special token, puts the start token
first by itself, and lacks most of Python's methods. At each turn it reads only what the text has
gained, so the text of a chat must start with that of its earlier turns.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import jinja2

from reknit._errors import ExportError

_PLAIN = "{% for message in messages %}{{ message.content }}{% endfor %}"
"""For a model that was not trained to chat."""

_AS_TEXTS = (
    "{% set plain = namespace(messages=[]) %}"
    "{% for message in messages %}"
    "{% set has_parts = message.content is iterable and message.content is not string %}"
    "{% set text = message.content | map(attribute='text') | join if has_parts else '' %}"
    "{% set plain.messages = plain.messages"
    " + [dict(message, content=text) if text else message] %}"
    "{% endfor %}"
    "{% set messages = plain.messages %}"
)

_MARK = "7f3a-next-turn"
_WITH_NEXT_TURN = (
    "{% set is_over = not add_generation_prompt and messages"
    " and messages[-1].role == 'assistant' %}"
    f"{{% set messages = messages + [{{'role': 'user', 'content': '{_MARK}'}}][: is_over | int] %}}"
)
"""Some templates end a finished chat in a way that they take back at the next turn."""
_UP_TO_STOP = (
    f"{{% set parts = whole.split('{_MARK}') | list %}}"
    "{% set said = parts[0] %}{% set parts = said.split(STOP) | list %}"
    "{% set whole = (parts[:-1] | join(STOP)) + STOP if is_over else whole %}"
)

_CODE = re.compile(r"{{.*?}}|{%.*?%}", re.DOTALL)
_METHODS = {"strip", "lstrip", "rstrip", "startswith", "endswith", "split", "replace", "items"}
_LOOP_METHODS = {"cycle", "changed"}
_ARGUMENT = r"""\s*('[^']*'|"[^"]*"|[\w.]+|\[\]|\{\})\s*"""
_LAST = r"(?![.\[])"
"""Nothing can be taken from the result of a filter."""
_RESPELLINGS = {
    rf"\.get\({_ARGUMENT}\){_LAST}": r"[\1]|default(none)",
    rf"\.get\({_ARGUMENT}\)": r"[\1]",
    rf"\.get\({_ARGUMENT},{_ARGUMENT}\){_LAST}": r"[\1]|default(\2)",
    rf"\.(lower|upper|title|capitalize)\(\){_LAST}": r"|\1",
}

_CHATS = (["user"], ["system", "user"], ["user", "assistant", "user"])


def start_token(tokenizer: Any) -> int | None:
    """The token that both a plain text and a chat start with, if there is one."""
    starts = [tokenizer("a").input_ids[0]]
    if tokenizer.chat_template:
        text = _applied(tokenizer, None, [{"role": "user", "content": "a"}])
        starts.append(tokenizer(text, add_special_tokens=False).input_ids[0])
    return starts[0] if set(starts) == {tokenizer.bos_token_id} else None


def for_runtime(tokenizer: Any, stop_tokens: Sequence[int]) -> str:
    own = tokenizer.get_chat_template() if tokenizer.chat_template else _PLAIN
    body = _CODE.sub(_respelt, own.removesuffix("\n"))
    _require_known(body)
    start = "" if start_token(tokenizer) is None else tokenizer.bos_token
    tokens = {name: it for name, it in tokenizer.special_tokens_map.items() if isinstance(it, str)}
    before = [f"{{% set {name} = {_quoted(it)} %}}" for name, it in tokens.items()] + [_AS_TEXTS]
    after = f"{{{{ whole[{len(start)}:] if whole.startswith({_quoted(start)}) else whole }}}}"
    if stop := _end_of_answer(tokenizer, own, stop_tokens):
        # The runtime has read an answer up to its stop token, and no further.
        before.append(_WITH_NEXT_TURN)
        after = _UP_TO_STOP.replace("STOP", _quoted(stop)) + after
    # Jinja drops the first line break after a block, which must not be one of the body's.
    template = f"{''.join(before)}{{% set whole %}}\n{body}{{{{ '' }}}}{{% endset %}}{after}"
    _require_alike(tokenizer, own, template, start)
    return template


def _respelt(code: re.Match[str]) -> str:
    text = code[0]
    for pattern, spelling in _RESPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return text


def _end_of_answer(tokenizer: Any, template: str, stop_tokens: Sequence[int]) -> str | None:
    chat = [{"role": role, "content": _MARK} for role in _CHATS[-1]]
    between = _applied(tokenizer, template, chat).split(_MARK)[-2]
    stops = [it for it in tokenizer.convert_ids_to_tokens(stop_tokens) if it and it in between]
    return min(stops or between.split(), key=between.index, default=None)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _refusal(reason: str) -> ExportError:
    return ExportError(
        f"LiteRT-LM cannot apply the chat template: {reason}. Save the model to a folder and"
        " simplify its `chat_template.jinja`, or write a .tflite file"
    )


def _require_known(template: str) -> None:
    words = [it[1:] for it in jinja2.Environment().lex(template) if it[1] != "whitespace"]
    for before, (kind, word), after in zip(words, words[1:], words[2:], strict=False):
        if kind == "name" and before[0] == "block_begin" and word in ("break", "continue"):
            raise _refusal(f"it has no `{word}`")
        is_method = kind == "name" and (before[1], after[1]) == (".", "(")
        if is_method and word not in _METHODS | _LOOP_METHODS:
            raise _refusal(f"it has no method `{word}`")


def _require_alike(tokenizer: Any, own: str, template: str, start: str) -> None:
    for roles in _CHATS:
        texts = [{"role": role, "content": f" Text {at}.\n"} for at, role in enumerate(roles)]
        try:
            expected = _applied(tokenizer, own, texts).removeprefix(start)
        except jinja2.TemplateError:  # Some models take no system message.
            continue
        parts = [it | {"content": [{"type": "text", "text": it["content"]}]} for it in texts]
        if _applied(tokenizer, template, parts) != expected:
            raise _refusal("it gives another text in the runtime's spelling")


def _applied(tokenizer: Any, template: str | None, messages: list[Any]) -> str:
    text: str = tokenizer.apply_chat_template(
        messages, chat_template=template, tokenize=False, add_generation_prompt=True
    )
    return text
