#!/bin/bash
# From the checkout: python3 run.py sbatch jobs/obstacle-quick.sh [OPTIONS]
#SBATCH --job-name=obstacle-quick --ntasks=5 --time=0:15:00
#SBATCH --mem-per-cpu=1G --signal=B:USR1@180 --open-mode=append --requeue
exec bash jobs/run.sh obstacle-quick "$@"
