"""`python -m cobaya_clusters` is `cobaya-clusters`."""

from .cli import main

raise SystemExit(main())
