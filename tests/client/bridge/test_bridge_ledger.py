"""What `caucus bridge` tells the hub about its requests, observed at a mock hub that controls each response."""

import select
import signal
import sys

import psutil
import pytest

from tests.client.bridge.bridge_host import BridgeHost, build_patched_command
from tests.client.bridge.mock_hub import TIMEOUT, MockHub
from tests.support.hosts import CAUCUS
from tests.support.hub import wait_until

pytestmark = pytest.mark.once
WITHOUT_FLUSH = build_patched_command(heartbeat__RECEIPT_FLUSH_DELAY=3600)


@pytest.fixture
def mock_hub():
    with MockHub() as mock_hub:
        yield mock_hub


@pytest.fixture
def start_host(machine, mock_hub):
    return lambda *options, command=WITHOUT_FLUSH: BridgeHost(machine, mock_hub.url, "key", *options, command=command)


def deliver_batch(mock_hub, host, receipt):
    """Complete one call whose response has `receipt`, and return its request once the bridge has recorded that."""
    request_id, request = host.start_call("any"), mock_hub.take_tool_call()
    request.send_batch(receipt)
    host.read_result(request_id)
    host.wait_for_bookkeeping()
    return request


def test_a_retry_repeats_its_number_with_a_new_snapshot(mock_hub, start_host):
    host = start_host()
    request_id, first_attempt = host.start_call("any"), mock_hub.take_tool_call()
    parallel_request = deliver_batch(mock_hub, host, "parallel")
    assert first_attempt.number in parallel_request.pending_numbers
    first_attempt.send_batch("truncated", missing_byte_count=1)
    (second_attempt := mock_hub.take_tool_call()).send_status(502)
    (third_attempt := mock_hub.take_tool_call()).send_batch("complete", "text")
    assert host.read_result(request_id) == "text"
    assert first_attempt.number == second_attempt.number == third_attempt.number < parallel_request.number
    assert third_attempt.receipts == {"parallel"}
    assert not third_attempt.pending_numbers & {first_attempt.number, parallel_request.number}


def test_a_hub_without_ledger_support_gets_no_retry_and_its_session_is_deleted(mock_hub, start_host):
    mock_hub.echoes_connection = False
    host = start_host()
    host.start_call("any")
    mock_hub.take_tool_call().send_batch("truncated", missing_byte_count=1)
    assert "may or may not have taken effect" in host.read_error_text()
    assert host.close_input() == 0
    assert mock_hub.tool_calls.empty() and mock_hub.heartbeats.empty()
    assert [request.headers["Mcp-Session-Id"] for request in mock_hub.deletions] == ["session"]


def test_a_heartbeat_flushes_a_receipt_which_is_dropped_once_confirmed(mock_hub, start_host):
    host = start_host(command=[CAUCUS])
    deliver_batch(mock_hub, host, "first")
    assert mock_hub.take_heartbeat().receipts == {"first"}
    deliver_batch(mock_hub, host, "second")
    assert mock_hub.take_heartbeat().receipts == {"second"}


def test_heartbeats_repeat_while_the_host_is_idle(mock_hub, start_host):
    host = start_host(command=build_patched_command(heartbeat__HEARTBEAT_INTERVAL=0.01))
    host.start_call("any")
    mock_hub.take_tool_call().send_result({})
    assert len({mock_hub.take_heartbeat().number for _ in range(3)}) == 3


def test_an_abandoned_call_is_reported_as_neither_pending_nor_received(mock_hub, start_host):
    host = start_host(command=build_patched_command(hub_client__RETRY_TIMEOUT=0))
    request_id, cancelled_request = host.start_call("any"), mock_hub.take_tool_call()
    host.cancel_call(request_id)
    assert cancelled_request.number not in mock_hub.take_heartbeat().pending_numbers
    host.start_call("any")
    (failed_request := mock_hub.take_tool_call()).send_batch("truncated", missing_byte_count=1)
    assert "may or may not have taken effect" in host.read_error_text()
    heartbeat = mock_hub.take_heartbeat()
    assert failed_request.number not in heartbeat.pending_numbers and not heartbeat.receipts


def test_a_late_cancellation_withdraws_the_receipt(mock_hub, start_host):
    host = start_host()
    cancelled_request, _ = (deliver_batch(mock_hub, host, receipt) for receipt in ("first", "second"))
    host.cancel_call(cancelled_request.message["id"])
    assert mock_hub.take_heartbeat().receipts == {"first-withdrawn", "second"}


@pytest.mark.parametrize("cause", ["closed input", "broken pipe", "SIGTERM", "SIGINT", "SIGHUP", "dead host"])
def test_each_exit_deletes_the_connection_with_its_receipts_and_nothing_pending(machine, mock_hub, start_host, cause):
    wrapper = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    host = start_host(command=[*wrapper, *WITHOUT_FLUSH] if cause == "dead host" else WITHOUT_FLUSH)
    machine.orphans += psutil.Process(host.process.pid).children()
    deliver_batch(mock_hub, host, "written")
    host.start_call("any")
    open_request = mock_hub.take_tool_call()
    if cause == "closed input":
        host.process.stdin.close()
    elif cause == "broken pipe":
        host.process.stdout.close()
        open_request.send_batch("unwritten")
    elif cause == "dead host":
        host.process.kill()
        host.process.wait()
        open_request.send_batch("unread")
    else:
        host.process.send_signal(getattr(signal, cause))
    wait_until(lambda: mock_hub.deletions and not any(machine.home.glob(".caucus/connections/*")))
    (deletion,) = mock_hub.deletions
    assert deletion.headers["Caucus-Connection"] == open_request.headers["Caucus-Connection"]
    assert (deletion.receipts, deletion.pending_numbers) == ({"written"}, set())


def test_sigterm_ends_a_bridge_that_is_blocked_on_its_output(mock_hub, start_host):
    host = start_host()
    host.start_call("any")
    mock_hub.take_tool_call().send_batch("partly-written", "x" * 2_000_000)
    assert select.select([host.process.stdout], [], [], TIMEOUT)[0]
    host.process.terminate()
    assert host.process.wait(TIMEOUT) == 0
    assert [request.receipts for request in mock_hub.deletions] == [set()]


def test_the_next_bridge_in_a_directory_closes_only_its_dead_connections(machine, mock_hub, start_host):
    hosts = {"live": start_host(), "killed": start_host(), "elsewhere": start_host("--folder", machine.root)}
    requests = {name: deliver_batch(mock_hub, host, name) for name, host in hosts.items()}
    assert len({request.headers["Caucus-Directory"] for request in requests.values()}) == 2
    for name in ("killed", "elsewhere"):
        machine.stop(hosts[name].process)
    assert {path.stat().st_mode & 0o777 for path in machine.home.glob(".caucus/connections/*")} == {0o600}
    for _ in range(2):
        start_host().start_call("any")
        mock_hub.take_tool_call()
        (deletion,) = mock_hub.deletions
    assert deletion.headers["Caucus-Connection"] == requests["killed"].headers["Caucus-Connection"]
    assert deletion.receipts == {"killed"}


def test_the_next_bridge_repeats_a_delete_that_failed(mock_hub, start_host):
    mock_hub.delete_status = 503
    deliver_batch(mock_hub, host := start_host(), "written")
    assert host.close_input() == 0
    mock_hub.delete_status, mock_hub.deletions = 405, []
    deliver_batch(mock_hub, start_host(), "other")
    assert [request.receipts for request in mock_hub.deletions] == [{"written"}]
