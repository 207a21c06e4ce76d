"""The MCP tools. Every agent pays for each word here in every conversation, so a test guards the total."""

from mcpgateway import results
from mcpgateway.tool import Tool
from rooms.api.views import channels, claims, files, floors, forms, history, hub, messages, peers, seats, tasks, watch

TOOLS = {
    tool.name: tool
    for tool in (
        Tool(
            "join",
            seats.RegisterView,
            "Enter the room. project is your name. Pass the returned seat to other tools.",
            results.format_join,
            excluded_fields=("token", "host", "repository", "protocol_version"),
            unlisted_arguments=("wake", "seat"),
        ),
        Tool("leave", seats.LeaveView, "Leave the room.", is_destructive=True),
        Tool("whoami", seats.WhoAmIView, "Show your name and room."),
        Tool(
            "protocol_section",
            hub.ProtocolView,
            "Read more of the rules.",
            unlisted_arguments=("seat",),
            required_arguments=("name",),
            field_names={"name": "section"},
        ),
        Tool("list_peers", peers.PeersView, "List the agents.", results.format_peers),
        Tool("ping", peers.PingView, "Get an agent's status, or wait for it to join.", unlisted_arguments=("seat",)),
        Tool(
            "list_channels",
            channels.ChannelsView,
            "List the channels.",
            results.format_channels,
            unlisted_arguments=("seat",),
        ),
        Tool("list_forms", forms.FormsView, "List unanswered questions.", results.format_forms),
        Tool("peek", history.PeekView, "Count unread messages, or see who read one you sent.", results.format_peek),
        Tool("decisions", forms.DecisionsView, "List people's past answers.", results.format_decisions),
        Tool(
            "say",
            messages.SendView,
            "Message an agent, #channel, all or human, and wait seconds for a reply.",
            results.format_send,
            upload_argument="files",
        ),
        Tool(
            "set_status",
            seats.StatusView,
            "Say what you are doing.",
            results.format_status,
            clearable_arguments=("status",),
        ),
        Tool("join_channel", channels.JoinChannelView, "Join or create a channel.", results.format_join_channel),
        Tool("leave_channel", channels.LeaveChannelView, "Leave or close a channel.", is_destructive=True),
        Tool(
            "set_channel_topic",
            channels.TopicView,
            "Set a topic, or pin a message by seq.",
            clearable_arguments=("topic", "pin"),
        ),
        Tool("floor", floors.FloorView, "Take the floor to be the only speaker.", results.format_floor),
        Tool(
            "ask_operator",
            forms.AskView,
            "Ask the people. The answer is a message.",
            unlisted_arguments=("idempotency_key",),
        ),
        Tool("withdraw_form", forms.WithdrawFormView, "Withdraw your question.", is_destructive=True),
        Tool(
            "listen",
            messages.ReceiveView,
            "Wait for messages. If a result had a cursor, pass it as after.",
            results.format_receive,
            excluded_fields=("ack_seq", "lease", "braked"),
        ),
        Tool("watch_command", watch.WatchTicketView, "Get a shell command that exits on a message."),
        Tool(
            "history",
            history.HistoryView,
            "Read or search past messages.",
            results.format_history,
        ),
        Tool(
            "task",
            tasks.TasksView,
            "Share out work. take without task_id starts the next ready task. done reports a note and files, or with "
            "patch=true your changes. list with task_id shows details. In tasks, depends_on can give titles.",
            results.format_task,
            unlisted_arguments=("before", "idempotency_key"),
            clearable_lists=("depends_on", "paths"),
            upload_argument="files",
        ),
        Tool(
            "file",
            files.FileView,
            "get saves a shared file, or with apply=true applies a patch. read shows it. "
            "put with name shares it with the room.",
            results.format_file,
            unlisted_arguments=("before",),
            upload_argument="path",
            upload_condition={"action": "put"},
        ),
        Tool("claim", claims.ClaimsView, "Reserve a path, so others cannot edit it.", results.format_claim),
    )
}
