"""Times the way from a Python script to a file, beside the stock tools: `loop.py REKNIT NAME...`.

An edit is a save of the module that the script imports, under `reknit watch`. It stands against
another run of the stock tool's script. The watched output must be what the script writes by itself.
"""

import filecmp
import os
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import Watch, timed
from tables import print_header, print_row


@dataclass(frozen=True)
class Case:
    net: str
    """A module that defines `model`, `x` and `params`. The function `{last}` ends its model."""
    stock_import: str
    stock_call: str


TORCH = """
import timm, torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = timm.create_model("vit_tiny_patch16_224")
    def forward(self, x):
        return torch.nn.functional.{last}(self.body(x))
torch.manual_seed(0)
model, x, params = Net().eval(), torch.randn(1, 3, 224, 224), None
"""
JAX = """
import jax, numpy
from jax_models import Vit
def draw(like):
    return random.normal(0, 0.05, like.shape).astype("float32")
def model(params, x):
    return jax.nn.{last}(Vit().apply(params, x))
random = numpy.random.default_rng(0)
x = draw(numpy.empty((1, 224, 224, 3)))
params = jax.tree.map(draw, jax.eval_shape(Vit().init, jax.random.key(0), x))
"""
KERAS = """
import keras, numpy
keras.utils.set_random_seed(0)
body = keras.applications.MobileNetV2(weights=None)
model = keras.Model(body.input, keras.layers.Activation("{last}")(body.layers[-2].output))
x, params = numpy.random.normal(size=(1, 224, 224, 3)).astype("float32"), None
"""
THROUGH_TENSORFLOW = """
function = tf.function(jax2tf.convert(lambda x: net.model(net.params, x)), autograph=False)
traced = function.get_concrete_function(net.x)
converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], function)
Path("stock.tflite").write_bytes(converter.convert())
"""
CASES = {
    "torch": Case(
        TORCH,
        "import litert_torch",
        "litert_torch.convert(net.model, (net.x,)).export('stock.tflite')",
    ),
    "jax": Case(
        JAX, "import tensorflow as tf; from jax.experimental import jax2tf", THROUGH_TENSORFLOW
    ),
    "keras": Case(
        KERAS,
        "import tensorflow as tf",
        "converter = tf.lite.TFLiteConverter.from_keras_model(net.model)\n"
        "Path('stock.tflite').write_bytes(converter.convert())",
    ),
}
SCRIPT = """
import time
from pathlib import Path
import net
{imports}
start = time.perf_counter()
{call}
Path("seconds").write_text(str(time.perf_counter() - start))
"""
OUR_CALL = "reknit.convert(net.model, net.x, 'model.tflite', params=net.params)"
EDITS = ("sigmoid", "relu", "silu", "elu", "tanh")
PAUSE_SECONDS = 2


def run_script(imports: str, call: str) -> tuple[float, float, int]:
    """Its seconds, those of the call alone, and its peak. A first run warms the file cache."""
    Path("convert.py").write_text(SCRIPT.format(imports=imports, call=call))
    timed([sys.executable, "convert.py"])
    seconds, peak = timed([sys.executable, "convert.py"])
    return seconds, float(Path("seconds").read_text()), peak


def edit_seconds(reknit: str, case: Case) -> float:
    times = []
    with Watch(reknit, ["convert.py", "--python", sys.executable]) as watch:
        for last in EDITS:
            time.sleep(PAUSE_SECONDS)
            times.append(watch.save(Path("net.py"), [case.net.format(last=last).encode()]))
    Path("model.tflite").rename("watched.tflite")
    timed([sys.executable, "convert.py"])
    if not filecmp.cmp("watched.tflite", "model.tflite", shallow=False):
        sys.exit("`watch` and the script itself disagree")
    return median(times)


def measure(reknit: str, name: str) -> None:
    case = CASES[name]
    Path("net.py").write_text(case.net.format(last=EDITS[-1]))
    stock_script, stock_call, stock_peak = run_script(case.stock_import, case.stock_call)
    script, call, peak = run_script("import reknit", OUR_CALL)
    pairs = (stock_script, script), (stock_call, call), (stock_script, edit_seconds(reknit, case))
    cells = [f"{theirs / ours:.1f}× ({ours:.2f} s)" for theirs, ours in pairs]
    print_row(name, *cells, f"{peak / stock_peak:.2f}")


if __name__ == "__main__":
    binary, bench = os.path.abspath(sys.argv[1]), Path(__file__).resolve().parent
    folders = str(bench), str(bench.parents[1] / "python")
    os.environ.update(REKNIT_BINARY=binary, PYTHONPATH=os.pathsep.join(folders))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if "torch" in sys.argv[2:]:  # The others follow in another environment.
        print_header("Script", "The whole script", "The call", "An edit", "Memory")
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            measure(binary, name)
