"""Finds the host process that started this one, so that the bridge and the waiter can exit with it."""

import select
import sys

import psutil

WRAPPER_PROCESS_NAMES = {"sh", "bash", "dash", "zsh", "fish", "cmd", "powershell", "pwsh"}
if sys.platform == "win32":
    # On Windows, a console script and a virtual environment each add a launcher process.
    WRAPPER_PROCESS_NAMES |= {"caucus", "python"}


def find_host() -> psutil.Process:
    for process in psutil.Process().parents():
        if process.name().lower().removesuffix(".exe") not in WRAPPER_PROCESS_NAMES:
            return process
    return psutil.Process()


def has_exited(host: psutil.Process) -> bool:
    """Whether the host exited before `find_host` ran, in which case `host` is the process that adopted this one."""
    if sys.platform == "win32":
        return host.pid == psutil.Process().pid
    output = select.poll()
    output.register(sys.stdout, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
