#!/usr/bin/env bash
# Spreads one run over a Slurm array, waits for it, and exits as the merge does:
#   slurm.sh SHARDS OUT [OPTIONS OF gradgate run]...
# OUT must be on a file system that the nodes share. sbatch takes the partition, the time limit and
# the rest from variables such as SBATCH_PARTITION, SBATCH_TIMELIMIT and SBATCH_GPUS.
set -euo pipefail

if (($# < 2)); then
  echo "usage: slurm.sh SHARDS OUT [OPTIONS OF gradgate run]..." >&2
  exit 2
fi
count=$1 out=$2
shift 2

# A new folder each time, so that no result of an earlier run can stand in for a task that died.
mkdir -p "$out"
parts=$(mktemp -d "$out/shards-XXXXXX")
cat >"$parts/task.sh" <<'TASK'
#!/bin/sh
parts=$1 count=$2
shift 2
exec gradgate run "$@" --shard "$SLURM_ARRAY_TASK_ID/$count" --out "$parts/$SLURM_ARRAY_TASK_ID"
TASK

# A task that fails has still written its results, and the merge names any that has not.
sbatch --wait --job-name=gradgate --array="1-$count" --output="$parts/%a.log" \
  "$parts/task.sh" "$parts" "$count" "$@" || true
exec gradgate merge "$parts"/*/ --out "$out"
