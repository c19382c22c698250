#!/bin/bash
# 2.5 million cells on more and more ranks, a job for each number: python3 run.py bash jobs/strong-scaling.sh [OPTIONS]
exec mpido scale obstacle --slurm -n 16,32,64,128,256 --set grid.spacing=0.00625 "$@"
