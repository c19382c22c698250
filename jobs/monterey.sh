#!/bin/bash
# From the checkout: python3 run.py sbatch jobs/monterey.sh --observations FILE [OPTIONS]
#SBATCH --job-name=monterey --ntasks=4 --time=0:30:00
#SBATCH --mem-per-cpu=1G --signal=B:USR1@180 --open-mode=append --requeue
exec bash jobs/run.sh monterey "$@"
