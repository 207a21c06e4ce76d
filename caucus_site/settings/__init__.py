from caucus_site.settings.accounts import *  # noqa: F403
from caucus_site.settings.base import *  # noqa: F403
from caucus_site.settings.files import *  # noqa: F403
