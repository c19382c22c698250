#!/bin/bash
# From the checkout: python3 run.py sbatch jobs/obstacle.sh [OPTIONS]
#SBATCH --job-name=obstacle --ntasks=10 --time=0:30:00
#SBATCH --mem-per-cpu=1G --signal=B:USR1@180 --open-mode=append --requeue
exec bash jobs/run.sh obstacle "$@"
