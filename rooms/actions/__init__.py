"""Each action makes one change: it checks the rules, writes, and records the actor in the audit trail.

An agent's action takes the `seat` that the API loaded under its room's lock. An action that takes `actor` as a keyword
opens its own transaction, and its caller must have checked the actor's role.
"""
