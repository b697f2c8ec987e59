"""Scan gold tables and check samples for personal data."""
