"""The host's process, which is tuned before the host's imports."""

import sys

from fedanon.core.tuning import tune_process

if __name__ == "__main__":
    tune_process()
    from fedanon.scenarios.federation.host import main

    main(sys.argv[1])
