"""The host's process, which is tuned before the host's imports."""

import gc
import sys

from fedanon.core.tuning import tune_process

if __name__ == "__main__":
    tune_process()
    # It ends after one run, so cycles cannot pile up, and looking for them would slow its imports.
    gc.set_threshold(50_000)
    from fedanon.scenarios.federation.host import main

    main(sys.argv[1])
