"""Scheduling, run bookkeeping, rollback and status. This package does not import Dagster."""
