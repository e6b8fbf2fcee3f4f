"""From what a user hands over to traced entries, each by its own framework."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any

from reknit._arrays import with_channels_last
from reknit._entry import DEFAULT_KEY, Entry
from reknit._errors import Error, ExportError
from reknit._signature import ROLES, Role, listed, position
from reknit._traced import Traced


@dataclass(frozen=True)
class Signature:
    """An entry that has been traced."""

    key: str
    entry: Entry
    traced: Traced
    channels_last: Sequence[str]
    """Names from its entry, and names that are meant for any entry that has them."""

    def names(self, role: Role) -> Sequence[str]:
        return self.traced.inputs.names if role == "input" else self.traced.outputs

    def has_channels_last(self, role: Role, at: int) -> bool:
        return any(position(self.names(role), name, role) == at for name in self.channels_last)

    def as_in_file(self, role: Role, values: Sequence[Any]) -> list[Any]:
        """The framework's inputs or outputs, in the layout that the converted model has."""
        return [
            with_channels_last(value) if self.has_channels_last(role, at) else value
            for at, value in enumerate(values)
        ]

    def ports(self, role: Role) -> list[dict[str, Any]]:
        """The inputs or the outputs, as the compiler is told of them."""
        return [
            {"name": name, "has_channels_last": self.has_channels_last(role, at)}
            for at, name in enumerate(self.names(role))
        ]


def trace(given: Entry) -> list[Signature]:
    """`given` holds the arguments of `convert` or `export`, so its model may be several entries."""
    signatures = []
    for key, entry in _entries(given).items():
        framework = _framework_of(entry.model)
        if entry.params is not None and framework != "jax":
            raise ExportError("`params` is for JAX functions; other models hold their weights")
        with failures_of(framework):
            traced = import_module(f"reknit._{framework}").trace(entry)
        own = names_in(entry.channels_last)
        signatures.append(Signature(key, entry, traced, own + names_in(given.channels_last)))
        _check_channels(own, signatures[-1:])
    _check_channels(names_in(given.channels_last), signatures)
    return signatures


def names_in(names: Iterable[str]) -> list[str]:
    """A string is a sequence too, but not of names."""
    return [names] if isinstance(names, str) else list(names)


def _entries(given: Entry) -> dict[str, Entry]:
    """The entries by their keys. `channels_last` of the call itself is left to the caller."""
    model = {DEFAULT_KEY: given.model} if isinstance(given.model, Entry) else given.model
    if isinstance(model, Mapping) and model and all(isinstance(it, Entry) for it in model.values()):
        for name in (it.name for it in fields(Entry) if it.name not in ("model", "channels_last")):
            if getattr(given, name) is not None:
                raise TypeError(f"with entries, `{name}` belongs in each `reknit.Entry`")
        if not all(isinstance(key, str) and key for key in model):
            raise TypeError("the key of an entry must be a name")
        return dict(model)
    entry = replace(given, channels_last=())
    if _framework_of(model) != "tensorflow":
        return {DEFAULT_KEY: entry}
    with failures_of("tensorflow"):
        return dict(import_module("reknit._tensorflow").entries(entry))


def _check_channels(names: Sequence[str], signatures: Sequence[Signature]) -> None:
    ports = [(signature.names(role), role) for signature in signatures for role in ROLES]
    for name in names:
        if all(position(known, name, role) is None for known, role in ports):
            raise ExportError(
                f"`channels_last` names `{name}`, but the inputs and outputs are"
                f" {listed([it for known, _ in ports for it in known])}"
            )


@contextmanager
def failures_of(framework: str) -> Iterator[None]:
    """Turns whatever a framework raises into an `ExportError`."""
    try:
        yield
    except Error:
        raise
    except ModuleNotFoundError as error:
        extra = {"tensorflow": "keras", "transformers": "llm"}.get(framework, framework)
        raise ExportError(f"`{error.name}` is missing: pip install 'reknit[{extra}]'") from error
    except Exception as error:
        raise ExportError(f"{framework} cannot export the model: {error}") from error


def _packages(value: Any) -> set[str]:
    return {it.__module__.partition(".")[0] for it in type(value).__mro__}


def _framework_of(model: Any) -> str:
    # A Keras model is also a module of its backend.
    for framework in ("keras", "torch", "tensorflow"):
        if framework in _packages(model):
            return framework
    if "torch" in _packages(getattr(model, "__self__", None)):
        return "torch"
    if callable(model) and "jax" in sys.modules:
        return "jax"
    raise ExportError(
        "expected a PyTorch module, a JAX function, a Keras model, a `tf.function` or a dictionary"
        f" of `reknit.Entry`, not `{type(model).__name__}`"
    )
