"""Python imports this before it runs moto_server."""

import gc
import os
import sys
import threading
import traceback


def end_with_parent():
    while os.read(0, 1):
        pass
    os._exit(0)


threading.Thread(target=end_with_parent, daemon=True).start()
try:
    # Nothing that moto loads is garbage, and looking for it slows the start.
    gc.disable()
    import control  # noqa: F401

    gc.freeze()
    gc.enable()
except Exception:
    # Python would print the error and carry on with moto as it is.
    traceback.print_exc()
    sys.stderr.flush()
    os._exit(1)
