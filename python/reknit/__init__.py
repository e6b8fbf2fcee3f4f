"""Compiles PyTorch, JAX and Keras models to `.tflite`.

A framework is imported only when a model of it is handed over.
"""

from reknit._binary import binary
from reknit._convert import Conversion, convert
from reknit._entry import Entry
from reknit._errors import ConversionError, ConversionWarning, Diagnostic, Error, ExportError, Frame
from reknit._export import export
from reknit._llm import convert_llm

__all__ = [
    "Conversion",
    "ConversionError",
    "ConversionWarning",
    "Diagnostic",
    "Entry",
    "Error",
    "ExportError",
    "Frame",
    "binary",
    "convert",
    "convert_llm",
    "export",
]
