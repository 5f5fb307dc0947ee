#!/usr/bin/env bash
# One image on one node:  sbatch segment.sbatch IMAGE SCRIBBLES -o OUT [options]
# tiledseg sizes itself to the allocation. A job that ran out of time resumes when submitted again.
#SBATCH --job-name=tiledseg
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=01:00:00
#SBATCH --requeue
set -euo pipefail

# exec lets SLURM's SIGTERM reach tiledseg.
exec tiledseg segment "$@"
