"""The data directory: paths, locks, builds, releases and retention."""
