"""One module for each command, named after it.

Its docstring is the command's help, `configure(parser)` declares the arguments and `execute(arguments)`
does the job. Heavy imports go inside `execute`, so that `mpido --help` is quick and starts no MPI.
"""
