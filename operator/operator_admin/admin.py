"""Configure the admin site. Its changes go through actions, so each is audited and published to clients."""

from django.contrib import admin

# Each module registers its models on import.
from operator_admin import accounts, audit, files, forms, messages, room_settings, rooms, seats, tasks  # noqa: F401

admin.site.site_header = admin.site.site_title = "Caucus admin"
admin.site.index_title = "Audit and control"
# The change lists need the sidebar's width. The header links to the main lists instead.
admin.site.enable_nav_sidebar = False
