"""Kill a process, or simulate a full disk, at a chosen audit event. The code under test needs no changes.

python -m tests.support.crash kill|full EVENT PATTERN ARGUMENTS...    runs `rfb ARGUMENTS...`
"""

import errno
import os
import re
import signal
import sys

FILE_SYSTEM_EVENTS = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir")


def inject_fault(fault_type, should_fail):
    def handle_event(event, arguments):
        if should_fail(event, arguments):
            if fault_type == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(handle_event)


def run_with_fault(fault_type, change_index, action):
    """Run `action` in a child process, with a fault injected before file system change `change_index`.

    Return True if no fault was triggered.
    """
    if (child_pid := os.fork()) == 0:
        change_counter = iter(range(10**6))
        inject_fault(fault_type, lambda event, _: event in FILE_SYSTEM_EVENTS and next(change_counter) == change_index)
        try:
            action()
        finally:
            os._exit(int(next(change_counter) > change_index))
    return os.waitpid(child_pid, 0)[1] == 0


if __name__ == "__main__":
    from rfb_assets.cli import main

    fault_type, target_event, pattern = (sys.argv.pop(1) for _ in range(3))
    inject_fault(fault_type, lambda event, arguments: event == target_event and re.search(pattern, str(arguments)))
    main()
