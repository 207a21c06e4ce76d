from operator_accounts.management.base import LinkCommand
from operator_accounts.models import Link


class Command(LinkCommand):
    help = "Prints a link with which USER chooses a new password. It works once, within an hour."
    kind = Link.Kind.RESET
