from operator_accounts.management.base import LinkCommand
from operator_accounts.models import Link


class Command(LinkCommand):
    help = "Prints a link that signs USER in. It works once, within an hour."
    kind = Link.Kind.SIGN_IN
