"""A process that follows one page from top to bottom, as a reader with a shell and a notebook would."""

import json
import subprocess
import sys
from pathlib import Path

import sparring
from manual import budgets
from manual.blocks import examples
from manual.stand_ins import RAY_HEAD, REPLACED

#: What a person types at `play`: some moves, of which not all are legal, and then nothing.
MOVES = "1\n0\n2\n3\n"


def shell(code):
    if "runtime.address=" in code:
        code = f"{RAY_HEAD}\n{code}"
    for words, others in REPLACED.items():
        code = code.replace(words, others)
    subprocess.run(["bash", "-euxo", "pipefail", "-c", code], input=MOVES, text=True, check=True)


def python(code):
    exec(code, vars(sys.modules["__main__"]))


def experiment(code):
    Path("example.yaml").write_text(code)
    assert sparring.train("example.yaml").summary["steps"]


def game(code):
    """The protocol's description of one."""
    described = json.loads(code)
    with sparring.serve("random", env={"name": "external", **described}, port=0) as server:
        assert sparring.client.Client(server.url, game=described).start()


LANGUAGES = {"sh": shell, "python": python, "yaml": experiment, "json": game}


def follow(page, suite=None):
    budgets.cut()
    for block in examples(Path(page), suite):
        print(f"\n```{block.language}\n{block.code}```", flush=True)
        if block.file:
            Path(block.file).write_text(block.code)
        else:
            LANGUAGES[block.language](block.code)
