"""Times a keystroke's error in `reknit lsp` and in MLIR's own server, and follows reknit's memory.

usage: lsp.py REKNIT MLIR_LSP_SERVER [MODEL.mlir]...

Both servers get the same text. MLIR's knows no StableHLO, so a model is first printed in the
generic form. A function of 10,000 ops is always measured.
"""

import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

URI = "file:///nowhere/model.mlir"
# A typist's pace, which leaves reknit time to start on the passes between two keys.
PAUSE = 0.25
INCREMENTAL = 2


class Server:
    """A language server with one open document."""

    def __init__(self, command: list[str], text: str) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.version = 1
        self.send("initialize", {"capabilities": {}, "rootUri": None, "processId": None}, id=0)
        sync = self.receive()["result"]["capabilities"]["textDocumentSync"]
        self.takes_ranges = sync["change"] == INCREMENTAL
        self.lines = text.split("\n")
        self.send("initialized", {})
        document = {"uri": URI, "languageId": "mlir", "version": 1, "text": text}
        self.send("textDocument/didOpen", {"textDocument": document})
        self.errors()

    def send(self, method: str, params: dict[str, Any], **more: int) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.sent_at = time.perf_counter()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n" % len(body) + body)
        self.process.stdin.flush()

    def receive(self) -> Any:
        assert self.process.stdout
        length = int(self.process.stdout.readline().split(b":")[1])
        self.process.stdout.readline()
        return json.loads(self.process.stdout.read(length))

    def errors(self) -> list[int]:
        """The lines of the errors in the next diagnostics of the current version."""
        while (params := self.receive().get("params", {})).get("version") != self.version:
            pass
        return [it["range"]["start"]["line"] for it in params["diagnostics"] if it["severity"] == 1]

    def replace(self, line: int, start: int, end: int, text: str) -> None:
        """As an editor would, it sends the whole text to a server that asks for that."""
        self.version += 1
        self.lines[line] = self.lines[line][:start] + text + self.lines[line][end:]
        span = {
            "start": {"line": line, "character": start},
            "end": {"line": line, "character": end},
        }
        document = {"uri": URI, "version": self.version}
        changes = [
            {"range": span, "text": text} if self.takes_ranges else {"text": "\n".join(self.lines)}
        ]
        self.send("textDocument/didChange", {"textDocument": document, "contentChanges": changes})

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1000


def chain(ops: int) -> str:
    ty, names = "tensor<1x64xf32>", ["add", "multiply", "maximum"]
    line = '  %{0} = "stablehlo.{1}"(%{2}, %0) : ({3}, {3}) -> {3}\n'
    body = "".join(line.format(n + 1, names[n % 3], n, ty) for n in range(ops))
    return f"func.func @main(%0: {ty}) -> {ty} {{\n{body}  return %{ops} : {ty}\n}}\n"


def operand(text: str) -> tuple[int, int]:
    """The line and column just within the first operand of the middle op of the first function."""
    uses = []
    for number, line in enumerate(text.split("\n")):
        if use := re.match(r'\s*%\w+ = "[\w.]+"\(%', line[:200]):
            uses.append((number, use.end()))
        if "return" in line[:30]:
            break
    return uses[len(uses) // 2]


def keystroke(command: list[str], text: str, rounds: int) -> float:
    """The median seconds from a key that misspells an operand to the error on its line."""
    server, (line, column) = Server(command, text), operand(text)
    times = []
    for _ in range(rounds):
        time.sleep(PAUSE)
        server.replace(line, column, column, "x")
        lines = server.errors()
        times.append(time.perf_counter() - server.sent_at)
        assert line in lines, f"{command[0]} gave errors on the lines {lines}, not on {line}"
        time.sleep(PAUSE)
        server.replace(line, column, column + 1, "")
        assert not server.errors(), f"{command[0]} finds an error in the text as it was"
    server.process.kill()
    return statistics.median(times)


def remarks(command: list[str], text: str, rounds: int) -> float:
    """The median seconds from a change to an op in the middle to the remarks that follow it."""
    server, times = Server(command, text), []
    sums = [at for at, line in enumerate(server.lines) if '= "stablehlo.add"' in line[:40]]
    for line in sums[len(sums) // 2 :][:rounds]:
        time.sleep(PAUSE)
        column = server.lines[line].index("add")
        server.replace(line, column, column + len("add"), "subtract")
        assert not server.errors()
        times.append(time.perf_counter() - server.sent_at)
    server.process.kill()
    return statistics.median(times)


def memory(command: list[str]) -> None:
    """Each edit gives a function that no earlier one did, and the passes run on each."""
    text = chain(300)
    server = Server(command, text)
    for edit in range(1, 1001):
        ty = "tensor<1x64xf32>"
        constant = f'%c = "stablehlo.constant"() {{value = dense<{edit}.0> : {ty}}} : () -> {ty}'
        line = f'{constant} %1 = "stablehlo.add"(%0, %c) : ({ty}, {ty}) -> {ty}'
        server.replace(1, 0, 1000, line)
        assert not server.errors()
        if edit in (100, 500, 1000):
            print(f"after {edit} edits: {server.megabytes():.1f} MB")
    server.process.kill()


def main() -> None:
    reknit, peer, *models = sys.argv[1:]
    texts = {"10,000 ops": (chain(10_000), 15)}
    for model in models:
        printed = [reknit, "opt", "-mlir-print-op-generic", model]
        texts[Path(model).parent.name] = (subprocess.check_output(printed, text=True), 5)
    for name, (text, rounds) in texts.items():
        ours, theirs = (keystroke(command, text, rounds) for command in ([reknit, "lsp"], [peer]))
        times = f"reknit {ours * 1e3:.1f} ms, mlir-lsp-server {theirs * 1e3:.0f} ms"
        print(f"{name} ({len(text) / 1e6:.1f} MB): {times}, {theirs / ours:.1f}x")
        print(
            f"    the remarks after an edit: {remarks([reknit, 'lsp'], text, rounds) * 1e3:.0f} ms"
        )
    memory([reknit, "lsp"])


if __name__ == "__main__":
    main()
