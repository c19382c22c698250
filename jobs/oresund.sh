#!/bin/bash
# From the checkout, with the case's files there: python3 run.py sbatch jobs/oresund.sh [OPTIONS]
#SBATCH --job-name=oresund --ntasks=2 --time=0:15:00
#SBATCH --mem-per-cpu=1G --signal=B:USR1@180 --open-mode=append --requeue
exec bash jobs/run.sh oresund "$@"
