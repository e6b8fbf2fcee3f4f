"""What a user does to a model between two saves. Each turn gives another text."""

import hashlib
import re
from itertools import pairwise

import numpy as np

PAYLOAD = re.compile(rb'("0x[0-9A-Fa-f]{256,}")')
NUMBERED = re.compile(rb"(%|%cst_|%c_|#loc)(\d+)\b")
GENERATED = re.compile(rb"(?<=_)[0-9a-f]{8}\b|\b[0-9a-f]{32}\b|(?<=\\22)[0-9a-f]{32}(?=\\22)")
SUM = re.compile(rb"(?<== stablehlo\.)add(?= %\w+, %\w+ : tensor<\d[\dx]*f32>)")
RETURN = re.compile(rb"^    return (%\w+)([^:\n]*): (tensor<[^>]*xf32>)", re.M)

Pieces = list[bytes]
"""A model's text, in which each odd item is a hex payload."""


def change_weight(pieces: Pieces, turn: int) -> Pieces:
    floats = [at for at in range(1, len(pieces), 2) if re.match(rb"> : \S*xf32>", pieces[at + 1])]
    at = sorted(floats, key=lambda it: len(pieces[it]))[len(floats) * 3 // 4]
    old = pieces[at]
    new = old[:3] + b"%04X" % (int(old[3:7], 16) ^ turn) + old[7:]
    return [*pieces[:at], new, *pieces[at + 1 :]]


def rename(pieces: Pieces, turn: int) -> Pieces:
    """As when a framework exports the same model again."""

    def fresh(name: re.Match[bytes]) -> bytes:
        return hashlib.md5(b"%s%d" % (name[0], turn)).hexdigest()[: len(name[0])].encode()

    def source(text: bytes) -> bytes:
        text = NUMBERED.sub(lambda it: b"%s%d" % (it[1], int(it[2]) + turn), text)
        return GENERATED.sub(fresh, text)

    return [piece if at % 2 else source(piece) for at, piece in enumerate(pieces)]


def add_op(pieces: Pieces, turn: int) -> Pieces:
    """Puts `turn` ops before the first result, and renames all."""
    at = next(it for it in range(0, len(pieces), 2) if RETURN.search(pieces[it]))

    def extended(found: re.Match[bytes]) -> bytes:
        names = [found[1], *(b"%%added_%d" % it for it in range(turn))]
        line = b"    %s = stablehlo.tanh %s : %s\n"
        added = b"".join(line % (new, old, found[3]) for old, new in pairwise(names))
        return added + b"    return %s%s: %s" % (names[-1], found[2], found[3])

    return rename([*pieces[:at], RETURN.sub(extended, pieces[at], 1), *pieces[at + 1 :]], turn)


def change_line(pieces: Pieces, turn: int) -> Pieces:
    """Makes a difference of one sum in the middle, and leaves all other lines as they are."""
    sums = [(at, it.span()) for at in range(0, len(pieces), 2) for it in SUM.finditer(pieces[at])]
    at, (start, end) = sums[len(sums) * (3 + turn % 5) // 10]
    return [*pieces[:at], pieces[at][:start] + b"subtract" + pieces[at][end:], *pieces[at + 1 :]]


def train(checkpoint: bytes, turn: int) -> Pieces:
    """Changes every value of a `.safetensors` file of 32-bit floats."""
    start = 8 + int.from_bytes(checkpoint[:8], "little")
    values = np.frombuffer(checkpoint, np.float32, offset=start)
    return [checkpoint[:start], (values * np.float32(1 + turn / 1000)).tobytes()]
