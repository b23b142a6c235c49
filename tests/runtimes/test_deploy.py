"""The files in deploy/. Slurm's commands are stand-ins that run everything here and record their arguments."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from harness import EXAMPLES, PATIENCE, metrics_of, wait_for
from offline import isolated, surroundings
from ruamel.yaml import YAML

import sparring
from sparring.config import layers
from sparring.config.config import Config

DEPLOY = EXAMPLES.with_name("deploy")
SLURM = {
    "scontrol": 'if [ "$1" = show ]; then printf "127.0.0.1\\n127.0.0.1\\n"; else echo "$@" >> asked; fi',
    "srun": 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"',
}


def submit(nodes, stop):
    for name, script in SLURM.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o700)
    path = f"{Path.cwd()}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": str(nodes), "SLURM_JOB_NODELIST": "here"}
    command = [str(DEPLOY / "slurm.sh"), "kuhn-psro", "out=my run", stop]
    # As Slurm does, the namespace ends what the script leaves running.
    in_pid_namespace = [shutil.which("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    return subprocess.Popen(
        isolated([*in_pid_namespace, *command]) if nodes > 1 else command, env=surroundings(PATH=path, **job)
    )


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.full
def test_the_slurm_script_saves_and_requeues_before_its_time_limit(nodes):
    job = submit(nodes, "stop.iterations=100000")
    wait_for(lambda: (path := Path("my run/metrics.csv")).exists() and ",members," in path.read_text())
    (psutil.Process(job.pid).children()[0] if nodes > 1 else job).send_signal(signal.SIGUSR1)
    assert job.wait(PATIENCE) == 143
    assert Path("asked").read_text() == "requeue 7\n"
    run = sparring.open("my run")
    assert run.config["runtime"]["name"] == ("ray" if nodes > 1 else "process")

    iterations = run.summary["iterations"] + 1
    assert submit(nodes, f"stop.iterations={iterations}").wait(PATIENCE) == 0
    assert Path("asked").read_text() == "requeue 7\n"
    run = sparring.open("my run")
    assert run.summary["iterations"] == iterations
    assert len(set(metrics_of(run))) == len(metrics_of(run))


def test_the_kuberay_job_trains_with_valid_settings_into_its_volume():
    claim, job = YAML(typ="safe").load_all(DEPLOY / "rayjob.yaml")
    _, _, recipe, *words = shlex.split(job["spec"]["entrypoint"])
    settings = Config.of(layers.merge(layers.from_experiment(recipe), layers.from_arguments(words))).settings
    cluster = job["spec"]["rayClusterSpec"]
    head = cluster["headGroupSpec"]["template"]["spec"]
    assert Path(settings.out).is_relative_to(head["containers"][0]["volumeMounts"][0]["mountPath"])
    assert head["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert f"ray=={cluster['rayVersion']}\n" in EXAMPLES.with_name("constraints.txt").read_text()
