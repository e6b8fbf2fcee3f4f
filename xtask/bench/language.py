"""Converts a language model in each mode, and measures the files in LiteRT-LM, on one thread.

usage: language.py MODEL [OTHER.litertlm]...

The other files are of the same model, as from litert-torch's `export_hf`. Drift is the mean
absolute change of a token's log-probability on some prose that is not among the calibration texts.
"""

import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import litert_lm
import reknit
import torch
import transformers

JUDGED = ("objects", "exceptions", "naming", "lambda")
TEXTS = [(Path(__file__).parents[2] / it).read_text("utf-8") for it in ("LICENSE", "README.md")]
MODES: dict[str, dict[str, Any]] = {
    "floats": {},
    "dynamic": {"quantize": "dynamic"},
    "int4": {"quantize": "int4"},
    "int4_with_texts": {"quantize": "int4", "calibration": TEXTS},
}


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


def measure(path: Path, model: Any) -> str:
    backend = litert_lm.Backend.CPU(thread_count=1)
    prose = [" ".join(topics[it].split()[20:190]) for it in JUDGED]
    with tempfile.TemporaryDirectory() as cache:
        with litert_lm.Engine(str(path), backend=backend, cache_dir=cache) as engine:
            drift = torch.cat([changes(engine, model, it) for it in prose]).abs().mean()
        benchmark = litert_lm.Benchmark(str(path), backend, 128, 32, cache_dir=cache)
        runs = [benchmark.run() for _ in range(3)]
    prefill = max(it.last_prefill_tokens_per_second for it in runs)
    decode = max(it.last_decode_tokens_per_second for it in runs)
    return f"{path.stat().st_size / 1e6:.0f} MB | {drift:.4f} | {prefill:.0f} | {decode:.0f}"


if __name__ == "__main__":
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    exact = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
    exact.eval().requires_grad_(False)
    print("| File | The call | Size | Drift | Prefill, tokens a second | Decode |")
    with tempfile.TemporaryDirectory() as scratch:
        for mode, options in MODES.items():
            began = time.perf_counter()
            done = reknit.convert_llm(sys.argv[1], f"{scratch}/{mode}.litertlm", **options)
            seconds = time.perf_counter() - began
            print(f"| {mode} | {seconds:.1f} s | {measure(done.path, exact)} |", flush=True)
    for other in sys.argv[2:]:
        print(f"| {other} | | {measure(Path(other), exact)} |", flush=True)
