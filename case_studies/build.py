"""Execute the case studies, and write each one as a notebook with its pictures.

    python case_studies/build.py            all of them
    python case_studies/build.py 01 glass   those whose names contain these words

With LATENTZOO_REDUCED=1 the studies run at a much smaller size. That checks the code, but the figures
mean little, so the notebooks are kept only if --out names a folder for them.
"""

import argparse
import base64
import io
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from PIL import Image

FOLDER = Path(__file__).resolve().parent
MOST_BYTES = 700_000

# Run before the first cell. A warning keeps its words, but loses the path of the file that raised it.
_SET_UP = """
import warnings as _warnings
_warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\\n"
"""
_COMPILE_NOTICE = re.compile(r"^Compiling latentzoo's kernels.*\n?", re.MULTILINE)
_LOCAL_DETAIL = re.compile(
    r"(?<![\w.:/<])/(?:home|Users|root|tmp|var|usr|opt)/\S+|\b[A-Z]:\\\S+| at 0x[0-9a-f]+"
)


def sources(words: list[str] | None = None) -> list[Path]:
    """The studies' scripts: all, or those that each word picks out."""
    everything = sorted(FOLDER.glob("[0-9][0-9]_*.py"))
    picked = {word: [path for path in everything if Path(word).stem in path.stem] for word in words or [""]}
    for word, paths in picked.items():
        if not paths:
            raise SystemExit(
                f"No study matches {word!r}. There are: {', '.join(p.stem for p in everything)}."
            )
    return sorted(set().union(*picked.values()))


def execute(source: Path) -> NotebookNode:
    """Run a script in a fresh kernel of this Python, unaffected by the user's own IPython settings."""
    notebook = jupytext.read(source)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(_SET_UP))
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=None,
        startup_timeout=300,
        record_timing=False,
        coalesce_streams=True,
        store_widget_state=False,
    )
    with tempfile.TemporaryDirectory() as settings:
        backend = "module://matplotlib_inline.backend_inline"
        client.km = client.create_kernel_manager()
        if os.name == "posix":  # a socket file in a private folder, and no open port
            client.km.transport, client.km.ip = "ipc", str(Path(settings) / "kernel")
        client.execute(cwd=source.parent, env=os.environ | {"IPYTHONDIR": settings, "MPLBACKEND": backend})
    del notebook.cells[0]
    return notebook


def tidy(notebook: NotebookNode) -> None:
    """Leave only what the study itself made, so that a rebuild changes the file only if a result changed."""
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    }
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {}
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), start=1):
        cell.execution_count = count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if "text" in output:
                output.text = _COMPILE_NOTICE.sub("", output.text)
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = _with_palette(output.data["image/png"])
            if "image/svg+xml" in output.get("data", {}):  # its own text is an address in memory
                output.data["text/plain"] = "<The model's graph>"
        cell.outputs = [output for output in cell.outputs if output.get("text") != ""]


def problems(notebook: NotebookNode) -> list[str]:
    """Why this notebook is not fit to publish, if it is not."""
    found = []
    if (size := len(nbformat.writes(notebook).encode())) > MOST_BYTES:
        found.append(f"it has {size:,} bytes, and the limit is {MOST_BYTES:,}")
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            text = "\n".join([output.get("text", ""), data.get("text/plain", ""), data.get("text/html", "")])
            details = _LOCAL_DETAIL.findall(text) + [p for p in (str(FOLDER.parent), sys.prefix) if p in text]
            found += [f"{cell.id} shows {detail.strip()!r}, which is local to this run" for detail in details]
            if "\r" in text or any("widget" in kind for kind in data):
                found.append(f"{cell.id} shows a progress bar")
    return found


def _with_palette(encoded: str) -> str:
    """The same picture in 256 colours, at about a third of the size."""
    picture, packed = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), io.BytesIO()
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        packed, "png", optimize=True
    )
    return base64.b64encode(packed.getvalue()).decode()


def build(source: Path, out: Path | None) -> list[str]:
    """Make one notebook. If anything is wrong, say what, and leave the earlier notebook in place."""
    try:
        notebook = execute(source)
    except CellExecutionError as failure:
        return [str(failure)]
    tidy(notebook)
    found = problems(notebook)
    if out is not None and not found:
        out.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, out / f"{source.stem}.ipynb")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="a number or any part of a study's name")
    parser.add_argument("--out", type=Path, help="where the notebooks go; by default, beside their scripts")
    options = parser.parse_args()
    reduced = os.environ.get("LATENTZOO_REDUCED") == "1"
    out = options.out or (None if reduced else FOLDER)

    failed = False
    for source in sources(options.names):
        start = time.perf_counter()
        found = build(source, out)
        print(
            f"{source.stem}: {'FAILED' if found else 'ok'} in {time.perf_counter() - start:.0f} s", flush=True
        )
        for problem in found:
            print(f"  {problem}", file=sys.stderr)
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
