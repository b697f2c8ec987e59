"""Saved lists and searches, their monthly alerts, and the delivery of alerts through Apprise."""
