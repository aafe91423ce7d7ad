#!/bin/sh
# Runs a plait command on every task of an allocation. Options of sbatch override those below.
#   sbatch slurm.sbatch run job.json
#   sbatch --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=4 slurm.sbatch run job.json
#SBATCH --job-name=plait
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=30

# Some releases of srun do not inherit this from sbatch.
[ -z "${SLURM_CPUS_PER_TASK-}" ] || export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"

# Unbound, since a host's workers share out its cores and GPUs themselves.
exec srun --mpi=pmix --cpu-bind=none --kill-on-bad-exit plait "$@"
