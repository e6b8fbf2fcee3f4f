"""Converts a language model with litert-torch: `language_peer.py MODEL FOLDER RECIPE`."""

import importlib
import sys
from unittest.mock import MagicMock

PACKAGE = "litert_torch.generative.export_hf"

if __name__ == "__main__":
    model, folder, recipe = sys.argv[1:]
    # Its support for this image model imports TensorFlow, which cannot be loaded beside LiteRT.
    sys.modules[f"{PACKAGE}.model_ext.bonsai_flux2.bonsai_flux2"] = MagicMock()
    importlib.import_module(f"{PACKAGE}.export").export(
        model, folder, prefill_lengths=[128], cache_length=1024, quantization_recipe=recipe
    )
