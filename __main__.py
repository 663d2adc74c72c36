"""`python -m offtrace`"""

from offtrace.ui.cli.main import main

main()
