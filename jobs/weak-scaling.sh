#!/bin/bash
# 38,400 cells for each rank, a job for each number: python3 run.py bash jobs/weak-scaling.sh [OPTIONS]
exec mpido scale obstacle --slurm -n 16,32,64,128,256 --weak --set grid.spacing=0.0125 "$@"
