"""Send Ctrl-C at a chosen moment of some work."""

import gc
import itertools
import signal
import sys


def interrupted(work, moment):
    """The KeyboardInterrupt, or None if the work has fewer moments.

    Python looks for signals as a function starts and as a built-in one returns: each is a moment.
    """
    moments, sent = itertools.count(), []

    def hook(frame, event, _):
        is_ours = frame.f_code is interrupted.__code__
        if event in ("call", "c_return") and not is_ours and next(moments) == moment:
            sent.append(frame.f_code)
            signal.raise_signal(signal.SIGINT)

    # Python only reports what is raised in a finaliser, such as a generator's.
    lost, usual = [], sys.unraisablehook
    sys.unraisablehook = lambda details: lost.append(details.exc_value)
    gc.disable()
    sys.setprofile(hook)
    try:
        work()
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.setprofile(None)
        gc.enable()
        sys.unraisablehook = usual
    assert len(sent) == len(lost), f"Ctrl-C was swallowed in {sent}"
    return lost[0] if lost else None
