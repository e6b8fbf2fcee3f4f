"""Kinds of model that a PyTorch converter easily gets wrong."""

import subprocess

import numpy as np
import reknit
import torch
import torchvision
import transformers
from support import Case
from test_torch import module, tensor
from torch import nn
from torchao.quantization.pt2e import quantize_pt2e
from torchao.testing.pt2e import _xnnpack_quantizer


class Models(Case):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)

    def assert_converts(self, model, *inputs, tolerance=1e-4):
        result = reknit.convert(model, inputs, self.output)
        self.assert_computes(inputs, torch.utils._pytree.tree_leaves(model(*inputs))[0], tolerance)
        return result

    def test_a_transposed_convolution_with_output_padding(self):
        up = nn.ConvTranspose2d(3, 1, 3, 2, 1, output_padding=1)
        model = nn.Sequential(nn.Conv2d(1, 3, 3, 2, 1), nn.ReLU(), up)
        self.assert_converts(model.eval(), tensor(1, 1, 8, 8))

    def test_the_last_state_of_an_lstm(self):
        def forward(self, x):
            return self.head(self.lstm(x)[1][0][-1]).softmax(1)

        model = module(forward, lstm=nn.LSTM(3, 4, batch_first=True), head=nn.Linear(4, 3))
        self.assert_converts(model, tensor(2, 2, 3))

    def test_only_a_short_lstm_is_unrolled(self):
        model = nn.LSTM(4, 6, batch_first=True).eval()
        counts = [self.assert_converts(model, tensor(1, it, 4)).ops for it in (300, 400, 12)]
        self.assertLess(counts[0], counts[2])
        self.assertEqual(counts[0], counts[1])

    def test_a_recurrent_layer_takes_any_batch_and_length(self):
        def forward(self, x):
            steps, state = self.layer(x)
            return steps[:, -1] + state[0].mean()

        for kind in (nn.LSTM, nn.GRU, nn.RNN):
            model = module(forward, layer=kind(3, 4, 2, batch_first=True, bidirectional=True))
            dynamic = {"x": {0: "batch", 1: "length"}}
            reknit.convert(model, tensor(2, 5, 3), self.output, dynamic=dynamic)
            for x in (tensor(1, 1, 3), tensor(3, 9, 3)):
                self.assert_gives({"x": x}, {"output_0": model(x)})

    def test_a_prompt_that_is_padded_on_the_left(self):
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
        config = transformers.LlamaConfig(vocab_size=50, use_cache=False, **sizes, **heads)
        model = transformers.LlamaForCausalLM(config).eval()
        given = {
            "input_ids": torch.arange(6)[None],
            "attention_mask": torch.arange(6)[None] // 2 > 0,
        }
        reknit.convert(model, path=self.output, example_kwargs=given)
        self.assert_gives(given, {"logits": model(**given).logits})

    def test_grouped_queries(self):
        def forward(self, q, k, v):
            return nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)

        k, v = tensor(1, 3, 16, 8, seed=1), tensor(1, 3, 16, 8, seed=2)
        self.assert_converts(module(forward), tensor(1, 9, 1, 8), k, v)

    def test_a_slice_that_ends_where_an_input_says(self):
        def forward(self, tokens, length):
            count = length.item()
            torch._check(count >= 0)
            torch._check(count <= tokens.shape[0])
            return tokens[:count].flip(0)

        reknit.convert(module(forward), (tensor(6), np.array(4)), self.output)
        self.assert_computes([tensor(6), np.array(2)], tensor(6)[:2].flip(0))

    def test_a_convolutional_network_with_a_dynamic_batch_and_image_size(self):
        stem = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
        model = nn.Sequential(*stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)).eval()
        dynamic, x = {"input": {0: "batch", 2: "rows", 3: "columns"}}, tensor(5, 3, 11, 14)
        reknit.convert(model, tensor(1, 3, 8, 8), self.output, dynamic=dynamic)
        self.assert_gives({"input": x}, {"output_0": model(x)})

    def test_attention_over_a_dynamic_length(self):
        def forward(self, ids):
            q, k, v = self.qkv(self.table(ids)).chunk(3, -1)
            return (q @ k.transpose(1, 2)).softmax(-1) @ v

        model = module(forward, table=nn.Embedding(11, 8), qkv=nn.Linear(8, 24))
        ids = torch.arange(9)[None]
        reknit.convert(model, ids[:, :5], self.output, dynamic={"ids": {1: "length"}})
        self.assert_gives({"ids": ids}, {"output_0": model(ids)})

    def test_non_maximum_suppression(self):
        model = module(lambda self, boxes, scores: boxes[torchvision.ops.nms(boxes, scores, 0.4)])
        corner = tensor(8, 2).abs()
        self.assert_converts(model, torch.cat([corner, corner + 1], 1), tensor(8).abs())

    def test_a_power_spectrogram(self):
        def forward(self, wave):
            spectrum = torch.stft(wave, 16, 8, window=torch.hann_window(16), return_complex=True)
            return spectrum.real**2 + spectrum.imag**2

        self.assert_converts(module(forward), tensor(1, 40))

    def test_pt2e_quantization_folded_or_not(self):
        x, config = tensor(1, 2, 6, 6), _xnnpack_quantizer.get_symmetric_quantization_config
        net = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3)).eval()
        for folds in (True, False):
            quantizer = _xnnpack_quantizer.XNNPACKQuantizer().set_global(
                config(is_per_channel=True)
            )
            model = quantize_pt2e.prepare_pt2e(torch.export.export(net, (x,)).module(), quantizer)
            model(x)
            self.assert_converts(
                quantize_pt2e.convert_pt2e(model, fold_quantize=folds), x, tolerance=0.03
            )
            types = {
                it["dtype"] for it in self.load().get_tensor_details() if it["shape"].size == 4
            }
            self.assertIn(np.int8, types)

    def test_a_line_that_calls_a_layer_has_its_ops(self):
        def helper(layer, image):
            return layer(image)

        model = module(lambda self, image: helper(self.conv, image), conv=nn.Conv2d(3, 4, 3))
        reknit.export(model, tensor(1, 3, 8, 8), self.graph)
        place = f"test_torch_models.py:{helper.__code__.co_firstlineno + 1}"
        command = [reknit.binary(), "explain", self.graph, "--source", place]
        self.assertIn("conv_2d", subprocess.check_output(command, text=True))
