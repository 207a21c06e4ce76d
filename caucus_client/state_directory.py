"""The client's state directory, and atomic writes. Hooks import this module, so it imports only `os`."""

# ruff: noqa: PTH103, PTH105, PTH107, PTH110, PTH111, PTH118
import os


def get_path() -> str:
    """XDG variables are not used, because hosts omit them from an MCP server's environment."""
    return os.environ.get("CAUCUS_CLIENT_DIR") or os.path.join(os.path.expanduser("~"), ".caucus")


def create_directory() -> str:
    """Create the state directory and return its path. Its .gitignore keeps it out of a repository of dotfiles."""
    os.makedirs(get_path(), mode=0o700, exist_ok=True)
    if not os.path.exists(gitignore_path := os.path.join(get_path(), ".gitignore")):
        write_atomically(gitignore_path, "*\n")
    return get_path()


def write_atomically(path: str | os.PathLike[str], text: str, mode: int = 0o600, *, durable: bool = True) -> None:
    """Replace `path`, or its target if it is a symbolic link, with a file of `mode`. `durable` adds an fsync."""
    target = os.path.realpath(path)
    temporary_path = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text.encode())
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary_path, target)
    finally:
        if os.path.exists(temporary_path):
            os.remove(temporary_path)
