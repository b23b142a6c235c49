"""Writing a table into a page of the manual, between the two comments that carry its name."""

import os
import platform
import re
import statistics
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
HEADS = "against", "Sparring", "the other", "ratio: median (least to most)"


def spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def compared(label, rounds, ours, theirs, form=",.0f"):
    """A row under `HEADS`, for two of the figures that every round has."""
    medians = (f"{statistics.median(found[name] for found in rounds):{form}}" for name in (ours, theirs))
    return label, *medians, spread([found[ours] / found[theirs] for found in rounds], ".3g")


def table(heads, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def section(page, name):
    """The page's text before, in and after a section."""
    return re.fullmatch(
        rf"(.*<!-- {name} -->\n)(.*)(<!-- /{name} -->.*)", (DOCS / page).read_text(), re.DOTALL
    ).groups()


def rows(page, name):
    """The cells of the table that a section has now."""
    return [line.strip("| ").split(" | ") for line in section(page, name)[1].splitlines()[2:]]


def replace(page, name, text):
    before, _, after = section(page, name)
    (DOCS / page).write_text(f"{before}{text}\n{after}")


def publish(name, heads, rows, page="performance.md"):
    print(text := f"{table(heads, rows)}\n\nMeasured at {commit()}, on {_machine()}.", flush=True)
    replace(page, name, text)


def commit():
    """The one that is checked out, with a plus if the package has been edited since."""

    def git(*words):
        return subprocess.run(["git", *words], cwd=DOCS.parent, check=True, capture_output=True, text=True).stdout

    return f"`{git('rev-parse', '--short', 'HEAD').strip()}{'+' * bool(git('status', '--porcelain', 'src'))}`"


def _machine():
    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", about)
    vectors = " with AVX-512" if "avx512f" in about else " with AVX2" if "avx2" in about else ""
    return f"{os.cpu_count()} cores of {model[1].strip() if model else platform.machine()}{vectors}"
