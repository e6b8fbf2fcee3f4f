"""`convert_llm` on tiny random models, against `transformers` and in the real runtimes."""

import contextlib
import functools
import io
import runpy
import tempfile
import unittest
import warnings
from pathlib import Path
from pydoc_data.topics import topics

import litert_lm
import numpy as np
import reknit
import safetensors.torch
import tokenizers
import torch
import transformers
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter
from reknit import _server
from support import examples_of

litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)

ROOT = Path(__file__).parents[2]
CONTEXT, PREFILL = 150, 16
SIZES = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}
WINDOWS = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "llama": {},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 32},
    "mistral": {"sliding_window": 6},
    "phi3": {},
    "gemma2": {"head_dim": 16, "attn_logit_softcapping": 2.0, **WINDOWS},
    "gemma3_text": {"head_dim": 16, **WINDOWS},
    "gpt2": {},
    "gpt_neox": {},
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 32},
}
WHISPER = ("layers", "attention_heads")
TEMPLATE = """{{ bos_token }}{% for message in messages %}
{{ message.get('role')[0].upper() + ':' + message['content'].strip() + eos_token }}
{%- endfor %}
{% if add_generation_prompt %}A:{% else %}The end.{% endif %}
"""


def tokenizer_of_bytes(template=TEMPLATE):
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    words = ["<s>", "</s>", *sorted(byte_level.alphabet()), *(f"w{it}" for it in range(30))]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({it: at for at, it in enumerate(words)}, []))
    core.pre_tokenizer = byte_level(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template
    )


class Llm(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def saved(self, family="llama", dtype=torch.float32, shard="1GB", **changes):
        torch.manual_seed(0)
        options = SIZES | FAMILIES.get(family, {}) | changes
        config = transformers.AutoConfig.for_model(family, **options)
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
        model.to(dtype).save_pretrained(self.folder / family, max_shard_size=shard)
        tokenizer_of_bytes().save_pretrained(self.folder / family)
        loaded = transformers.AutoModelForCausalLM.from_pretrained(
            self.folder / family, dtype=torch.float32, attn_implementation="eager"
        )
        return self.folder / family, loaded.eval().requires_grad_(False)

    def convert(self, folder, name="model.tflite", **options):
        options = {"context": CONTEXT, "prefill": [PREFILL]} | options
        return reknit.convert_llm(folder, self.folder / name, **options)

    def on_gpu(self, path, key, **inputs):
        """Runs a signature on LiteRT's accelerator, which must take all of it."""
        accelerate = runpy.run_path(str(ROOT / "xtask/scripts/accelerator.py"))["accelerate"]
        interpreter = Interpreter(str(path))
        like = interpreter.get_signature_runner(key)(**inputs)
        model = CompiledModel.from_file(str(path))
        at = model.get_signature_index(key)
        names = model.get_signature_by_index(at)
        given, like = [inputs[it] for it in names["inputs"]], [like[it] for it in names["outputs"]]
        outputs, declined = accelerate(str(path), given, like, at)
        self.assertEqual(declined, "")
        return dict(zip(names["outputs"], outputs, strict=True))

    def logits(self, path, tokens, prompt, *, is_on_gpu=False):
        """Those of the tokens after `prompt`, which `prefill` takes as from the runtime."""
        interpreter = Interpreter(str(path))
        keys = {PREFILL: f"prefill_{PREFILL}", 1: "decode"}
        runners = {size: interpreter.get_signature_runner(key) for size, key in keys.items()}
        inputs = runners[1].get_input_details().items()
        if is_on_gpu:
            runners = {size: functools.partial(self.on_gpu, path, it) for size, it in keys.items()}
        caches = {name: np.zeros(it["shape"], "f4") for name, it in inputs if "kv_" in name}
        logits, at = [], 0
        while at < len(tokens):
            size, count = (PREFILL, min(PREFILL, prompt - at)) if at < prompt else (1, 1)
            positions = np.pad(np.arange(at, at + count, dtype="i4"), (0, size - count))
            sees = (np.arange(CONTEXT) <= positions[:, None]) & (np.arange(size) < count)[:, None]
            caches = runners[size](
                tokens=np.pad(tokens[at : at + count], (0, size - count))[None].astype("i4"),
                input_pos=positions,
                mask=np.where(sees, 0, -2e38)[None, None].astype("f4"),
                **caches,
            )
            logits += [caches.pop("logits")[0, 0]] if size == 1 else []
            at += count
        return np.stack(logits)

    def assert_predicts(self, path, model):
        tokens, prompt = np.random.default_rng(0).integers(2, 288, 135), 53
        expected = model(torch.tensor(tokens)[None]).logits[0, prompt:].numpy()
        np.testing.assert_allclose(self.logits(path, tokens, prompt), expected, atol=2e-3)

    def ops(self, path):
        return {it["op_name"] for it in Interpreter(str(path))._get_ops_details()}

    def engine(self, path):
        backend = litert_lm.Backend.CPU(thread_count=1)
        return self.enterContext(litert_lm.Engine(str(path), backend=backend, cache_dir=":nocache"))

    def test_each_family_predicts_as_in_transformers(self):
        for family in FAMILIES:
            with self.subTest(family):
                folder, model = self.saved(family)
                path = self.convert(folder).path
                self.assert_predicts(path, model)
                self.assertIn("SLICE", self.ops(path))
                self.assertFalse({"GATHER", "BROADCAST_TO"} & self.ops(path))

    def test_the_gpu_gets_static_sizes(self):
        folder, model = self.saved()
        with self.assertWarnsRegex(reknit.ConversionWarning, "older GPU delegate"):
            path = self.convert(folder, target="gpu").path
        self.assert_predicts(path, model)
        tensors = Interpreter(str(path)).get_tensor_details()
        self.assertFalse([it["name"] for it in tensors if -1 in it["shape_signature"]])

    def test_the_gpu_runs_all_of_a_model_and_rightly(self):
        tokens = np.array([5, 9, 200, 31, 77, 4, 150, 8, 19])
        for family, mode, most in [("gemma3_text", None, 2e-3), ("llama", "dynamic", 0.1)]:
            with self.subTest(family), warnings.catch_warnings(action="ignore"):
                folder, model = self.saved(family)
                path = self.convert(folder, target="gpu", quantize=mode).path
                expected = model(torch.tensor(tokens)[None]).logits[0, -1:].numpy()
                errors = self.logits(path, tokens, len(tokens) - 1, is_on_gpu=True) - expected
                self.assertLess(errors.std(), most * expected.std())

    def test_a_great_channel_is_found_without_texts(self):
        folder, model = self.saved(num_hidden_layers=1)
        mlp = model.model.layers[0].mlp
        mlp.up_proj.weight[7] *= 300
        mlp.down_proj.weight[:, 7] /= 300
        model.save_pretrained(folder)
        tokens = np.array(tokenizer_of_bytes()(topics["naming"][:40]).input_ids)
        expected = model(torch.tensor(tokens)[None]).logits[0].numpy()
        for has_tokenizer in (True, False):
            if not has_tokenizer:
                for file in folder.glob("tokenizer*"):
                    file.unlink()
            done = self.convert(folder, quantize="dynamic")
            errors = self.logits(done.path, tokens, 0) - expected
            self.assertLess(errors.std(), 0.06 * expected.std(), has_tokenizer)
            self.assertIsNone(done.drift)

    def test_a_new_checkpoint_is_tuned_anew_and_runs_no_pass(self):
        folder, _ = self.saved()
        first = self.convert(folder, quantize="int4").path.read_bytes()
        again = self.convert(folder, quantize="int4")
        self.saved(initializer_range=0.1)
        warm = self.convert(folder, quantize="int4")
        self.assertEqual(warm.passes_reused, again.passes_reused)
        while _server._idle:
            _server._idle.pop().stop()
        cold = self.convert(folder, "cold.tflite", quantize="int4")
        self.assertLess(cold.passes_reused, warm.passes_reused)
        self.assertTrue(first != warm.path.read_bytes() == cold.path.read_bytes())

    def test_a_model_of_several_stages_is_calibrated(self):
        sizes = {"hidden_size": 256, "intermediate_size": 3072, "initializer_range": 0.05}
        folder, model = self.saved("qwen2", num_hidden_layers=3, **sizes)
        tokens = np.array(tokenizer_of_bytes()(topics["naming"][:40]).input_ids)
        expected = model(torch.tensor(tokens)[None]).logits[0].numpy()
        errors = []
        for texts in (None, [topics["objects"][:600]]):
            done = self.convert(folder, quantize="int4", calibration=texts)
            errors.append((self.logits(done.path, tokens, 0) - expected).std())
        self.assertLess(errors[1], 0.9 * errors[0])
        self.assertTrue(0 < done.drift < 2 * errors[1])

    def test_shards_of_bf16_are_bound_and_a_new_checkpoint_runs_no_pass(self):
        folder, model = self.saved(dtype=torch.bfloat16, shard="60KB")
        first = self.convert(folder)
        self.assert_predicts(first.path, model)
        again = self.convert(folder)
        folder, model = self.saved(dtype=torch.bfloat16, shard="60KB", initializer_range=0.1)
        self.assertEqual(self.convert(folder).passes_reused, again.passes_reused)
        self.assert_predicts(first.path, model)

    def test_a_large_table_is_read_and_rounded_in_parts(self):
        folder, model = self.saved("qwen2", dtype=torch.bfloat16, vocab_size=50_001)
        tokens = np.array([3, 20_000, 50_000])
        expected = model(torch.tensor(tokens)[None]).logits[0].numpy()
        for mode, most in [(None, 1e-4), ("dynamic", 0.1), ("int4", 0.7)]:
            errors = self.logits(self.convert(folder, quantize=mode).path, tokens, 0) - expected
            self.assertLess(errors.std(), most * expected.std(), mode)

    def test_a_checkpoint_may_be_of_the_model_without_its_head(self):
        folder, model = self.saved("gpt2")
        weights = model.transformer.state_dict() | {"h.0.attn.bias": torch.ones(2)}
        safetensors.torch.save_file(weights, folder / "model.safetensors")
        self.assert_predicts(self.convert(folder).path, model)

    def test_a_head_that_differs_is_not_tied(self):
        folder, model = self.saved("qwen2", tie_word_embeddings=False)
        model.config.tie_word_embeddings = True
        model.config.save_pretrained(folder)
        self.assert_predicts(self.convert(folder).path, model)

    def test_the_signatures_share_their_weights(self):
        folder, _ = self.saved("qwen2", hidden_size=256, intermediate_size=512)
        size = (folder / "model.safetensors").stat().st_size
        self.assertLess(self.convert(folder, prefill=[4, 16]).bytes, 1.1 * size)
        self.assertLess(self.convert(folder, quantize="dynamic").bytes, 0.3 * size)
        plain = self.convert(folder, quantize="int4").bytes
        tuned = self.convert(folder, quantize="int4", calibration=[topics["naming"][:900]]).bytes
        self.assertLess(tuned - plain, 288 * 256 // 2, "the tied table is stored twice")

    def test_a_chat_has_the_tokens_that_transformers_gives(self):
        (folder, _), tokenizer = self.saved(), tokenizer_of_bytes()
        engine = self.engine(self.convert(folder, "chat.litertlm").path)
        messages = [{"role": "system", "content": "Be é."}, {"role": "user", "content": " Hi! "}]
        given = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
        with engine.create_conversation(messages=messages[:1]) as chat:
            text = chat.render_message_to_string(messages[1])
            self.assertEqual([engine.bos_token_id, *engine.tokenize(text)], given)
            chat.send_message(messages[1], max_output_tokens=3)
            self.assertEqual(chat.token_count, len(given) + 3)
            self.assertEqual(chat.render_message_to_string(messages[1]), "U:Hi!</s>A:")
            chat.send_message(messages[1], max_output_tokens=3)

    def test_the_runtime_scores_a_prompt_of_several_pieces(self):
        folder, model = self.saved()
        engine = self.engine(self.convert(folder, "chat.litertlm", prefill=[40]).path)
        start, rest = topics["objects"][:70], "abcd"
        with engine.create_session(apply_prompt_template=False) as session:
            session.run_prefill([start])
            scores = session.run_text_scoring([rest], True).token_scores[0]
        tokens = torch.tensor([engine.bos_token_id, *engine.tokenize(start + rest)])
        expected = model(tokens[None]).logits[0, -5:-1].log_softmax(-1)[range(4), tokens[-4:]]
        np.testing.assert_allclose(scores, expected, atol=2e-3)

    def test_texts_lessen_the_drift_and_it_is_reported(self):
        folder, model = self.saved()
        text = topics["objects"]
        tokens = np.array(tokenizer_of_bytes()(topics["naming"][:90]).input_ids)
        exact = model(torch.tensor(tokens)[None]).logits[0, 1:].log_softmax(-1)

        def drift(conversion):
            scores = torch.tensor(self.logits(conversion.path, tokens, 1)).log_softmax(-1)
            return float((scores - exact)[range(len(tokens) - 2), tokens[2:]].abs().mean())

        plain = self.convert(folder, quantize="int4")
        tuned = self.convert(folder, "tuned.tflite", quantize="int4", calibration=[text])
        self.assertIsNone(plain.drift)
        self.assertLess(drift(tuned), drift(plain))
        self.assertAlmostEqual(tuned.drift / drift(tuned), 1, delta=0.4)
        self.assertTrue(0.2 < tuned.agreement < 1)
        keys = Interpreter(str(tuned.path)).get_signature_list()
        self.assertEqual(set(keys), {"prefill_16", "decode"})

    def test_the_examples_of_the_manual_run(self):
        sizes = {f"{half}_{it}": 2 for half in ("encoder", "decoder") for it in WHISPER}
        config = transformers.WhisperConfig(d_model=32, max_source_positions=10, **sizes)
        transformers.WhisperForConditionalGeneration(config).save_pretrained(self.folder / "ears")
        examples = examples_of("docs/language-models.md") + examples_of("README.md")[2:]
        model, names = self.saved()[0].name, {}
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(io.StringIO()):
            for example in examples:
                example = example.replace("HuggingFaceTB/SmolLM2-135M-Instruct", model)
                exec(example.replace("openai/whisper-tiny", "ears"), names)
        self.assertEqual(names["reply"]["role"], "assistant")
        self.assertGreater(names["done"].drift, 0)

        runner = Interpreter(str(self.folder / "whisper.tflite")).get_signature_runner
        features, tokens = torch.randn_like(names["features"]), torch.tensor([[5, 9, 7]])
        state = runner("encode")(features=features.numpy()) | {"said": names["said"].numpy()}
        for at, token in enumerate(tokens.numpy().T):
            outputs = runner("decode")(token=token[None], position=np.array([at]), **state)
            state["said"] = outputs["said"]
        expected = names["whisper"](features, decoder_input_ids=tokens).logits[:, -1:].detach()
        np.testing.assert_allclose(outputs["logits"], expected, atol=1e-5)

    def test_what_cannot_work_is_refused_by_name(self):
        kinds = {"llama": {"is_causal": False}, "roberta": {"is_decoder": True}}
        kinds |= {"gemma3_text": {"use_bidirectional_attention": True}, "mamba": {}, "bloom": {}}
        for family, changes in kinds.items():
            with self.subTest(family), self.assertRaisesRegex(reknit.ExportError, f"`{family}`"):
                self.convert(self.saved(family, **changes)[0])
        folder, _ = self.saved()
        with self.assertRaisesRegex(reknit.ExportError, "2048 positions"):
            self.convert(folder, context=4096)
        tokenizer_of_bytes("{{ messages[0].content.zfill(9) }}").save_pretrained(folder)
        with self.assertRaisesRegex(reknit.ExportError, "no method `zfill`"):
            self.convert(folder, "chat.litertlm")
        (self.folder / "llama/int8.toml").write_text("default = 'int8'")
        with self.assertRaisesRegex(reknit.ConversionError, "neither integer activations"):
            self.convert(folder, recipe=folder / "int8.toml")
        with self.assertRaisesRegex(reknit.ExportError, "288 tokens, and its table 200"):
            self.convert(self.saved("qwen3", vocab_size=200)[0], "chat.litertlm")
        weights = safetensors.torch.load_file(folder / "model.safetensors")
        del weights["model.norm.weight"]
        safetensors.torch.save_file(weights, folder / "model.safetensors")
        with self.assertRaisesRegex(reknit.ExportError, "lacks `model.norm.weight`"):
            self.convert(folder)
        self.assertEqual(list(self.folder.glob("*.*")), [])
