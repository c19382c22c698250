import sys

from mpido.cli.main import main

sys.exit(main())
