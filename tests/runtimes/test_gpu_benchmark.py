"""`make bench-gpu` at tiny sizes on the stand-in device, so that it does not fail for a trivial reason on a GPU."""

import contextlib

import pytest
import torch
from devices import stand_in  # noqa: F401

from benchmarks import devices as benchmark


@pytest.fixture
def tiny(stand_in, monkeypatch, tmp_path):  # noqa: F811
    sizes = {"COPIES": (4,), "REPEATS": 1, "SECONDS": 0, "BATCHES_IN_A_JOB": 2}
    for name, value in (sizes | {"PICTURE_ROLLOUT": {"envs": 2, "length": 2, "batches": 2}}).items():
        monkeypatch.setattr(benchmark, name, value)
    monkeypatch.setattr(benchmark.race, "STEPS", 2)
    monkeypatch.setattr(
        benchmark, "recording_waits", lambda: contextlib.nullcontext(stand_in.waits.clear() or stand_in.waits)
    )
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    return stand_in


def cells(table):
    return table.splitlines()[-1].strip("| ").split(" | ")


@pytest.mark.full
def test_each_part_reports_its_figures(tiny, monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "PEER", benchmark.ROOT / "missing")
    assert cells(benchmark.against_jaxmarl())[::2] == ["4", "not run"]
    assert "-m benchmarks.devices install" in capsys.readouterr().out
    monkeypatch.setattr(benchmark, "jaxmarl_rate", lambda *_: 1.0)
    assert cells(benchmark.against_jaxmarl())[2] == "1 (1 to 1)"
    assert cells(benchmark.league())[1] == "1"
    operations = tiny.operations
    assert len(cells(benchmark.pictures())) == 3
    assert tiny.operations > operations
