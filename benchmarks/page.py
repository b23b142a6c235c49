"""Writing a table into docs/performance.md, between the two comments that carry its name."""

import os
import platform
import re
import statistics
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/performance.md"


def spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def publish(name, heads, rows):
    table = "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))
    print(text := f"{table}\n\nMeasured on {_machine()}.", flush=True)
    before, rest = PAGE.read_text().split(opening := f"<!-- {name} -->")
    PAGE.write_text(f"{before}{opening}\n{text}\n{rest[rest.index(f'<!-- /{name} -->') :]}")


def _machine():
    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", about)
    vectors = " with AVX-512" if "avx512f" in about else " with AVX2" if "avx2" in about else ""
    return f"{os.cpu_count()} cores of {model[1].strip() if model else platform.machine()}{vectors}"
