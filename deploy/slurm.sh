#!/usr/bin/env bash
# Trains until the run is done, over as many time limits and pre-emptions as that takes:
#   sbatch --nodes=4 --cpus-per-task=32 deploy/slurm.sh connect-four-league out=runs/league
# The words after the script are those of `sparring train`. One node uses processes, and more use Ray.
#SBATCH --job-name=sparring
#SBATCH --ntasks-per-node=1
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

runtime=()
if (( SLURM_JOB_NUM_NODES > 1 )); then
    mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
    port=$(( 20000 + SLURM_JOB_ID % 10000 ))
    head="${nodes[0]}:$port"
    # Without a token, any user of the cluster could run code on these nodes as you.
    RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

    start_ray() {
        local cpus=${SLURM_CPUS_PER_TASK:-1}
        srun --overlap --nodes=1 --ntasks=1 --cpus-per-task="$cpus" --nodelist="$1" \
            ray start --block --num-cpus="$cpus" "${@:2}" &
    }
    start_ray "${nodes[0]}" --head --port="$port" --include-dashboard=false
    until ray health-check --address="$head" >/dev/null 2>&1; do
        (( SECONDS < 300 )) || { echo "Ray's head did not start on ${nodes[0]}." >&2; exit 1; }
        sleep 2
    done
    for node in "${nodes[@]:1}"; do
        start_ray "$node" --address="$head"
    done
    runtime=(runtime=ray "runtime.address=$head")
fi

sparring train "$@" resume=auto "${runtime[@]}" &
driver=$!

# USR1 comes before the time limit. After a TERM it is for Slurm to say whether the job runs again.
requeue=false
trap 'requeue=true; kill -TERM "$driver"' USR1
trap 'kill -TERM "$driver"' TERM
# A signal ends a wait early, and the driver has still to save.
while kill -0 "$driver" 2>/dev/null; do
    wait "$driver" || true
done
status=0
wait "$driver" || status=$?

if "$requeue" && (( status == 143 )); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
