import sys

from caucus_client.cli import main

sys.exit(main())
