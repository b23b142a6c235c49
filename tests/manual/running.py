"""Starting a reader on a page, and leaving nothing of it behind."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from offline import isolated, surroundings

from manual.blocks import PAGES, examples
from manual.stand_ins import furnish

#: Ray and the loggers must reach nothing, and a page's fixed ports must be free.
NEEDS_OWN_NETWORK = re.compile(r"\b(ray|wandb|tensorboard|env=external|sparring serve)\b")
#: Whatever a page leaves running, such as Ray's head, ends with this namespace.
OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def run_page(page, suite=None):
    programs, said = furnish(), Path(".said")
    command = [sys.executable, "-c", f"__import__('manual.reader').reader.follow({str(page)!r}, {suite!r})"]
    if any(NEEDS_OWN_NETWORK.search(block.code) for block in examples(page, suite)):
        command = isolated([*OWN_PROCESSES, *command])
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as short, said.open("w") as output:
        around = surroundings(PATH=f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}", RAY_TMPDIR=short)
        around["PYTHONPATH"] += f":{programs}"
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        reader = subprocess.Popen(command, env=around, start_new_session=True, **streams)
        try:
            reader.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(reader.pid, signal.SIGKILL)
    assert reader.returncode == 0, said.read_text()[-6000:]


def test_the_manuals_examples_run(request):
    """A suite's file of tests imports this, and so runs the blocks that need that suite."""
    suite = request.path.stem.removeprefix("test_")
    pages = [page for page in PAGES if examples(page, suite)]
    assert pages
    for page in pages:
        with contextlib.chdir(tempfile.mkdtemp(dir=Path.cwd())):
            run_page(page, suite)
