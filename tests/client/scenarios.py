"""Changes to a room's keys and to a machine's repository that several test modules make."""

from rooms import tokens
from rooms.actions import keys


def issue_key(room_fixture):
    return keys.issue_key(room_fixture.room, room_fixture.owner, actor=room_fixture.owner)[1]


def rotate_key(room_fixture):
    """Revoke `team.key` and replace it with a new key of the same owner."""
    keys.revoke_key(room_fixture.room.keys.get(digest=tokens.hash_token(room_fixture.key)), actor=room_fixture.owner)
    room_fixture.key = room_fixture.key_client.bearer = issue_key(room_fixture)


def run_git(machine, *arguments):
    result = machine.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments)
    assert result.returncode == 0, result.stderr


def add_worktree(machine, name, *options):
    """Add a worktree of `machine.work` at `machine.root / name`, and return its path."""
    run_git(machine, "init", "--quiet")
    run_git(machine, "commit", "--allow-empty", "--message", "Empty")
    run_git(machine, "worktree", "add", *options, machine.root / name)
    return machine.root / name
