"""The training rows: what they hold, which are copies, and which fold each is in."""
