"""The `hoglbp` command. Results go to standard output, and everything else to standard error."""

import errno
import gc
import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

from hoglbp_torch.cli.commands import COMMANDS
from hoglbp_torch.cli.console import is_worker, messages_shown, say
from hoglbp_torch.cli.parser import parse
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.kernels.small_jobs import expect_one_job


def main(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    command, options = parse(arguments)
    try:
        if is_worker() and command not in ("predict", "features"):
            raise InputError(f"{command} runs as one process: start it without torchrun")
        with messages_shown():
            return COMMANDS[command](**options) or 0
    except InputError as error:
        say(f"error: {error}")
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if error.errno in (errno.ENOSPC, errno.EFBIG):
            message += "; make room and run it again"
        say(f"error: {message}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("allocate|out of memory", str(error)):
            raise
        say("error: there is not enough memory: use smaller or fewer images, or a smaller model")
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    return 1


def _on_thread_error(fault: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread also hands a failed write to the main one, which reports it."""
    if not isinstance(fault.exc_value, OSError):
        threading.__excepthook__(fault)


def run(*command: str) -> NoReturn:
    """Run `main` as a whole process. It may therefore change signals, warnings and the like."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as for Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the terminal lacks
    warnings.filterwarnings("ignore", module="PIL")  # a file that cannot be used gets an error
    warnings.filterwarnings("ignore", message="Glyph .* missing")
    threading.excepthook = _on_thread_error
    # Imports make a great many lasting objects. Searching them for cycles, as they come and again
    # at exit, would take a third of a short command's time.
    gc.set_threshold(500_000)
    expect_one_job()
    status = main([*command, *sys.argv[1:]])
    gc.freeze()
    sys.exit(status)
