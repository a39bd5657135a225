import sys

from unseat_cli.main import main

sys.exit(main())
