import sys

from sparkw2v.cli.main import main

sys.exit(main())
