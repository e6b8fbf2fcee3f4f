"""Converts a language model in each mode, and measures the files in LiteRT-LM, on one thread.

usage: language.py MODEL PEER_LIBRARIES

The peer is litert-torch's `export_hf`, with that folder first on its path. Each conversion is a
script of its own; reknit's memory is that of the larger of its two processes. Drift is the mean
absolute change of a token's log-probability on some prose that is not among the calibration texts.
"""

import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import litert_lm
import torch
import transformers
from processes import Command, timed
from tables import print_header, print_row

JUDGED = ("objects", "exceptions", "naming", "lambda")
TEXTS = [(Path(__file__).parents[2] / it).read_text("utf-8") for it in ("LICENSE", "README.md")]
MODES: dict[str, dict[str, Any]] = {
    "floats": {},
    "dynamic": {"quantize": "dynamic"},
    "int4": {"quantize": "int4"},
    "int4, with texts": {"quantize": "int4", "calibration": TEXTS},
}
PEER_RECIPES = ("dynamic_wi8_afp32", "dynamic_wi4b32_afp32")


def changes(engine: Any, model: Any, text: str) -> Any:
    """Of the log-probabilities of the last third of `text`."""
    cut = text.find(" ", len(text) * 2 // 3)
    with engine.create_session(apply_prompt_template=False) as session:
        session.run_prefill([text[:cut]])
        scores = torch.tensor(session.run_text_scoring([text[cut:]], True).token_scores[0])
    start = [] if engine.bos_token_id is None else [engine.bos_token_id]
    start, rest = start + engine.tokenize(text[:cut]), engine.tokenize(text[cut:])
    logits = model(torch.tensor([start + rest])).logits[0, len(start) - 1 : -1]
    return scores - logits.log_softmax(-1)[range(len(rest)), rest]


def measure(path: Path, model: Any) -> list[str]:
    backend = litert_lm.Backend.CPU(thread_count=1)
    prose = [" ".join(topics[it].split()[20:190]) for it in JUDGED]
    with tempfile.TemporaryDirectory() as cache:
        with litert_lm.Engine(str(path), backend=backend, cache_dir=cache) as engine:
            drift = torch.cat([changes(engine, model, it) for it in prose]).abs().mean()
        benchmark = litert_lm.Benchmark(str(path), backend, 128, 32, cache_dir=cache)
        runs = [benchmark.run() for _ in range(3)]
    prefill = max(it.last_prefill_tokens_per_second for it in runs)
    decode = max(it.last_decode_tokens_per_second for it in runs)
    size = f"{path.stat().st_size / 1e6:.0f} MB"
    return [size, f"{drift:.4f}", f"{prefill:,.0f}", f"{decode:.0f}"]


def scripts(name: str, peer_libraries: str, output: Path) -> dict[str, Command]:
    """Each writes `output`."""
    call = "import reknit; reknit.convert_llm({!r}, {!r}, **{!r})"
    ours: dict[str, Command] = {
        mode: [sys.executable, "-c", call.format(name, str(output), options)]
        for mode, options in MODES.items()
    }
    peer: Command = [sys.executable, Path(__file__).with_name("language_peer.py"), name]
    return ours | {
        f"The peer's {it}": ["env", f"PYTHONPATH={peer_libraries}", *peer, output.parent, it]
        for it in PEER_RECIPES
    }


def main() -> None:
    name, peer_libraries = sys.argv[1:]
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    exact = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    exact.eval().requires_grad_(False)
    print_header("File", "The script", "Memory", "Size", "Drift", "Prefill", "Decode")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "model.litertlm")
        for label, script in scripts(name, peer_libraries, output).items():
            seconds, peak = timed(script)
            print_row(label, f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB", *measure(output, exact))
            output.unlink()


if __name__ == "__main__":
    main()
