"""Tables of the manual in which each row is a command and what it scored.

A table is `(measure, heads, commands)`, and `measure(command)` gives a row's cells. On the command line, `TABLE` asks
for all of its rows, and `TABLE:WORD,...` for those that hold one of the words.
"""

import concurrent.futures
import contextlib
import os
import sys
import tempfile

import sparring
from benchmarks import page
from sparring.run.settings import layers


@contextlib.contextmanager
def trained(command, seed=0):
    """The run of `sparring train COMMAND`, on one core."""
    words = command.split()
    recipe = None if "=" in words[0] else words.pop(0)
    settings = layers.merge(layers.from_experiment(recipe), layers.from_arguments(words))
    where = {} if "runtime" in settings else {"runtime": "inline"}
    with tempfile.TemporaryDirectory() as out:
        yield sparring.train(settings, seed=seed, out=out, quiet=True, **where)


def number(value, digits=2):
    return f"{value:.{digits}f}".replace("-", "−")


def cost(run):
    return f"{run.summary['seconds']:.0f}"


def enter(manual, name, table, command, cells):
    _, heads, commands = table
    rows = {row[0]: row for row in page.rows(manual, name)}
    rows[f"`{command}`"] = f"`{command}`", *cells
    kept = [rows[key] for own in commands if (key := f"`{own}`") in rows]
    page.replace(manual, name, page.table(("`sparring train`", *heads, "commit"), kept))


def main(manual, tables):
    commit = page.commit()
    with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        running = {
            pool.submit(tables[name][0], command): (name, command)
            for name, _, words in (own.partition(":") for own in sys.argv[1:] or tables)
            for command in tables[name][2]
            if any(word in f"{command} " for word in words.split(","))
        }
        for done in concurrent.futures.as_completed(running):
            name, command = running[done]
            print(name, command, *done.result(), flush=True)
            enter(manual, name, tables[name], command, (*done.result(), commit))
