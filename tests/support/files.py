"""Uploads and downloads for tests. `client` is an ApiClient."""

import subprocess


def post_file(client, content, name="notes.txt", **params):
    headers = {"Authorization": f"Bearer {client.bearer}"}
    return client.hub.http.post("/files", params={"name": name, **params}, content=content, headers=headers)


def upload_file(client, content=b"content", name="notes.txt", **params):
    """Return the id of the new file."""
    response = post_file(client, content, name, **params)
    assert response.status_code == 200, response.text
    return response.json()["file_id"]


def request_file(client, file_id, **params):
    return client.hub.call("GET", f"/files/{file_id}", client.bearer, **params)


def download_file(client, file_id):
    """Return the file's bytes, or None if `client` may not see it."""
    response = request_file(client, file_id)
    assert response.status_code in (200, 404), response.text
    return response.content if response.is_success else None


def list_stored_paths(hub):
    return sorted(path for path in (hub.directory / "data" / "files").rglob("*") if path.is_file())


def run_shell_command(command, directory):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(directory)}
    return subprocess.run(command, shell=True, cwd=directory, env=env, capture_output=True, text=True)
