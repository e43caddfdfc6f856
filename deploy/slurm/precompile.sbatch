#!/usr/bin/env bash
# Fills a shared cache on one node, so that no node of the large job sits through a compile:
#
#   export HLOD_REMOTE_CACHE=file:///shared/hlod
#   ready=$(sbatch --parsable precompile.sbatch dumps/)
#   sbatch --dependency="afterok:$ready" train.sbatch python train.py
#
# The arguments are those of `hloc precompile`. If this node's CPU is not like the job's, name
# theirs, as in --target cpu:avx512.
#
#SBATCH --job-name=hlod-precompile
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=30
set -euo pipefail
: "${HLOD_REMOTE_CACHE:?must name a cache that all nodes can reach}"

# Only what is compiled is uploaded, so this starts from an empty cache.
HLOD_CACHE_DIR=$(mktemp -d)
export HLOD_CACHE_DIR
trap 'hloc stop || true; rm -rf "$HLOD_CACHE_DIR"' EXIT

hloc precompile "$@"
# Slurm kills whatever a job leaves running, so `hloc stop` first waits for the uploads.
hloc stop
# A remote cache that cannot be used fails no compile, but should hold the large job back.
hloc doctor
