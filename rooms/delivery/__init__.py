"""Message delivery: fan-out to inboxes, reads, acknowledgement, and what a pause withholds.

docs/development/delivery.md explains the design, with examples.
"""
