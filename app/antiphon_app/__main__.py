"""`python -m antiphon_app`, for where the `antiphon` script is not on the path."""

import sys

from antiphon_app.cli.main import main

sys.exit(main())
