import sys

from taijax.cli import main

sys.exit(main())
