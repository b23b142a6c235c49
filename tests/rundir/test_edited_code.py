"""Runs and sweeps keep the user's modules, and no mean pools two versions of them."""

import importlib
import json
import runpy
import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
from harness import command, train
from reading import Written

import sparring
from sparring.rundir.code import Definition, Version

TINY = {"rollout": {"envs": 4, "length": 32, "batches": 1}, "model": {"hidden": [4]}, "stop": {"iterations": 1}}
#: The game for tests in which its own `step` must run during training.
STEPPED = {"name": "wage.py:Wage", "compile": False}
GAME = """
import gymnasium
{top}

class Wage(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        {inside}
        return 0, PAY, True, False, {{}}
"""


def game(top="", inside=""):
    return GAME.format(top=top, inside=inside)


#: For each way to import the pay: the name of the game, the file that sets the pay, and the other files.
LAYOUTS = {
    "neighbour": ("wage.py:Wage", "pay.py", {"wage.py": game("from pay import PAY")}),
    "inside step": ("wage.py:Wage", "parts/pay.py", {"wage.py": game(inside="from parts.pay import PAY")}),
    "computed name": (
        "wage.py:Wage",
        "pay.py",
        {"wage.py": game("import importlib", "PAY = importlib.import_module('p' + 'ay').PAY")},
    ),
    "added to the path": (
        "src/wage.py:Wage",
        "lib/pay.py",
        {"src/wage.py": game("import os, sys; sys.path.append(os.path.abspath('lib')); from pay import PAY")},
    ),
    "package": (
        "jobs.easy.wage:Wage",
        "jobs/pay.py",
        {"jobs/__init__.py": "", "jobs/easy/__init__.py": "", "jobs/easy/wage.py": game("from ..pay import PAY")},
    ),
    "registered": (
        "maker.py:make",
        "pay.py",
        {
            "wage.py": game("from pay import PAY"),
            "maker.py": "import gymnasium\n"
            "def make(): return gymnasium.make(gymnasium.envs.registration.EnvSpec('W-v0', 'wage:Wage'))",
        },
    ),
}


@pytest.fixture(autouse=True)
def _isolated_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("pay", "wage", "parts", "jobs", "bot")]:
        del sys.modules[name]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()


def prepare(layout="neighbour"):
    env, pay, files = LAYOUTS[layout]
    write(files | {pay: "PAY = 1.0\n", "unrelated.py": ""})
    return env, pay


def sweep(env, **more):
    return sparring.sweep(**{"env": env, "runtime": "inline", "quiet": True, "out": "sweep", **TINY, **more})


def means(result):
    return [(row["seeds"], row["mean"]) for row in result["rows"]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.full_after(2)
def test_a_sweep_refuses_an_edit_of_any_module_and_a_new_one_runs_it(layout):
    env, pay = prepare(layout)
    sweep(env)
    copied = {path.name for path in Path("sweep/seed=0/code").rglob("*.py")}
    assert copied == {Path(name).name for name in [pay, *LAYOUTS[layout][2]]}
    write({pay: "PAY = 100.0\n"})
    with pytest.raises(sparring.ConfigError, match=rf"{pay}' was edited.*another `out`"):
        sweep(env, seeds=2)
    assert means(sweep(env, out="new")) == [(1, 100)]


def test_line_endings_comments_and_the_main_block_are_no_edit():
    env, pay = prepare()
    sweep(env)
    Path(pay).write_bytes(b"\xef\xbb\xbf# By the hour.\r\nPAY = 1.0\r\nif __name__ == '__main__':\r\n  print(PAY)\r\n")
    assert means(sweep(env, seeds=2)) == [(2, 1)]


def test_a_sweep_that_was_copied_with_its_project_compares_the_new_files(monkeypatch):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    env, pay = prepare()
    sweep(env)
    monkeypatch.chdir(shutil.copytree(".", "../second"))
    write({pay: "PAY = 100.0\n"})
    with pytest.raises(sparring.ConfigError, match=r"second/pay\.py' was edited"):
        sweep(env, seeds=2)


def test_an_edit_while_a_sweep_runs_reaches_no_cell():
    edit = "pathlib.Path('pay.py').write_text('PAY = 100.0') if pathlib.Path('sweep/seed=0/run.json').exists() else 0"
    write({"wage.py": game("import pathlib", f"{edit}; from pay import PAY"), "pay.py": "PAY = 1.0"})
    result = sweep(STEPPED, seeds=2)
    assert means(result) == [(1, 1)]
    assert "pay.py' was edited while the sweep ran" in result["failed"][0]["error"]


def test_a_cell_that_failed_before_it_trained_goes_on_once_the_code_is_mended():
    fault = "assert not pathlib.Path('sweep/seed=0/run.json').exists()"
    write({"wage.py": game("import pathlib; PAY = 1.0", fault)})
    assert sweep(STEPPED)["failed"]
    write({"wage.py": game("PAY = 2.0")})
    assert means(sweep(STEPPED, seeds=2)) == [(2, 2)]


def test_a_release_sweep_lists_only_the_named_file():
    env, _ = prepare()
    sweep(env)
    for name in ("versions.json", "pay.py"):
        Path("sweep/seed=0/code", name).unlink()
    manifest = Path("sweep/seed=0/run.json")
    listed = {"code": {str(Path("wage.py").resolve()): "wage.py"}}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | listed))
    assert means(sweep(env, seeds=2)) == [(2, 1)]
    assert Written("sweep").about.startswith("2 runs of 1 setting.")
    shutil.rmtree("sweep/seed=1")
    write({"wage.py": game("PAY = 3.0")})
    with pytest.raises(sparring.ConfigError, match=r"wage\.py' was edited"):
        sweep(env, seeds=2)


def from_script(top, inside=""):
    """The class, as a script that is run again would make it."""
    write({"script.py": game(top, inside)})
    return runpy.run_path("script.py", run_name="a script")["Wage"]


def test_a_class_from_a_script_is_compared_by_what_it_uses():
    write({"pay.py": "BASE = 1.0"})
    sys.path.insert(0, str(Path.cwd()))
    top = "from pay import BASE\nSEEN = []\nPAY = {} * BASE\nSEEDS = {}\n"
    sweep(first := from_script(top.format(1, 1), "SEEN.append(action)"))
    assert Path("sweep/seed=0/code/pay.py").exists()
    assert means(sweep(first, seeds=2)) == [(2, 1)]
    assert means(sweep(from_script("\n" + top.format(1, 3), "SEEN.append(action)"), seeds=3)) == [(3, 1)]
    with pytest.raises(sparring.ConfigError, match=r"script\.py' was edited"):
        sweep(from_script(top.format(100, 4), "SEEN.append(action)"), seeds=4)


def test_a_class_whose_module_was_edited_after_its_import_must_be_reloaded():
    prepare()
    sys.path.insert(0, str(Path.cwd()))
    sweep((wage := importlib.import_module("wage")).Wage)
    write({"wage.py": game("PAY = 100.0")})
    with pytest.raises(sparring.ConfigError, match="Restart Python, or reload"):
        sweep(wage.Wage, out="new")
    assert means(sweep(importlib.reload(wage).Wage, out="new")) == [(1, 100)]


def test_a_game_that_the_user_registered_is_saved(monkeypatch):
    prepare()
    sys.path.insert(0, str(Path.cwd()))
    monkeypatch.setitem(gymnasium.registry, "Wage-v0", gymnasium.envs.registration.EnvSpec("Wage-v0", "wage:Wage"))
    sweep("gymnasium/Wage-v0")
    write({"pay.py": "PAY = 100.0\n"})
    with pytest.raises(sparring.ConfigError, match=r"pay\.py' was edited"):
        sweep("gymnasium/Wage-v0", seeds=2)
    assert means(sweep("gymnasium/Wage-v0", out="new")) == [(1, 100)]


def test_every_kind_of_the_users_code_counts_and_nothing_that_is_installed():
    kinds = ("learner", "method", "model", "bot", "opponent")
    write({f"{kind}.py": f"import json, numpy, sparring, {kind}_part, vendored" for kind in kinds})
    write({f"{kind}_part.py": "" for kind in kinds})
    write({"lib/vendored.py": "", "lib/vendored-1.dist-info/RECORD": "vendored.py,,"})
    sys.path.append(str(Path("lib").absolute()))
    settings = {kind: {"name": f"{kind}.py:Thing"} for kind in kinds[:3]} | {"teams": {"a": {"policy": "bot.py:act"}}}
    settings["method"]["initial"] = {"opponent.py:act": 1.0}
    assert set(Version.of(settings).files) == {f"{kind}{end}.py" for kind in kinds for end in ("", "_part")}


def test_a_report_keeps_versions_apart_and_a_resume_after_an_edit_is_a_third(capsys):
    env, pay = prepare()
    runs = [train(env=env, seed=seed, **TINY) for seed in range(3)]
    write({pay: "PAY = 100.0\n"})
    runs.append(train(env=env, seed=3, **TINY))
    sparring.resume(runs[1].path, quiet=True)
    sparring.resume(runs[2].path, stop={"iterations": 2})
    assert "pay.py' was edited" in capsys.readouterr().err
    config = runs[2].path / "config.yaml"
    config.write_text(config.read_text().replace("iterations: 2", "iterations: 1"))

    page = Written(*runs)
    assert "different versions of pay.py" in page.about
    labels = ["pay.py=version 1", "pay.py=version 1", 'pay.py="version 1, then 2 from step 128"', "pay.py=version 2"]
    assert [row[0].replace('"', "") for row in page.table("Runs")[1:]] == [name.replace('"', "") for name in labels]
    assert [(row["seeds"], row["value"]) for row in page.figures["last return on wage.py:Wage (version 1)"]] == [(2, 1)]


@pytest.mark.parametrize("layout", ["inside step", "computed name", "package"])
def test_the_copies_serve_when_the_originals_are_gone(layout, monkeypatch, tmp_path):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    run = train(env=prepare(layout)[0], out=tmp_path / "run", **TINY)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    # Nothing that this process remembers may serve in their place.
    monkeypatch.setattr("sparring.user_code.pinning._pinned", {})
    for name in [name for name in sys.modules if name.partition(".")[0].startswith(("pay", "wage", "parts", "jobs"))]:
        del sys.modules[name]
    assert sparring.resume(run.path, stop={"iterations": 2}, quiet=True).summary["returns"] == {"agent": 1}
    (lineup,) = sparring.evaluate(run.path, episodes=2, trust=True)["lineups"]
    assert lineup["returns"]["agent"]["mean"] == 1


def test_other_demonstrations_are_an_edit():
    settings = {"learner": {"name": "bc", "demos": "demos.npz"}}
    Path("demos.npz").write_bytes(b"first")
    before = Version.of(settings)
    assert not before.edits(Version.of(settings))
    Path("demos.npz").write_bytes(b"second")
    assert before.edits(Version.of(settings)) == [str(Path("demos.npz").absolute())]


def test_a_definition_is_saved_under_the_keys_of_the_release():
    saved = {"digest": "abc", "script": "game.py", "named": True}
    assert Definition.deserialize(saved) == Definition("abc", "game.py", names_script=True)
    assert Definition.deserialize(saved).serialize() == saved


def test_an_openspiel_game_that_the_user_registered_is_saved():
    from open_spiel.python.games import kuhn_poker

    rules = Path(kuhn_poker.__file__).read_text().replace("python_kuhn_poker", "edited_code_poker")
    write({"wage.py": f"import pay\n{rules}", "pay.py": ""})
    sys.path.insert(0, str(Path.cwd()))
    importlib.import_module("wage")
    assert set(Version.of({"env": {"name": "openspiel/edited_code_poker"}}).files) == {"wage.py", "pay.py"}
    assert not Version.of({"env": {"name": "openspiel/kuhn_poker"}}).files


def test_a_private_module_stays_private():
    env, pay = prepare()
    Path(pay).chmod(0o600)
    assert (train(env=env, **TINY).path / "code" / pay).stat().st_mode & 0o077 == 0


@pytest.mark.full
def test_workers_get_the_version_that_the_run_began_with_and_then_its_copies():
    env, pay = prepare("inside step")
    with sparring.start(env=env, out="run", runtime={"name": "process", "workers": 1}, quiet=True, **TINY) as run:
        write({pay: "PAY = 100.0\n"})
        assert run.finish().summary["returns"] == {"agent": 1}
    shutil.rmtree("parts")
    Path("wage.py").unlink()
    assert json.loads(command("resume", "run", "stop.iterations=2", "--json").stdout)["returns"] == {"agent": 1}
