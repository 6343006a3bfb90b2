"""`python -m hemostream.cli`."""

from .main import main

raise SystemExit(main())
