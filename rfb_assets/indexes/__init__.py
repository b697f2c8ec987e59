"""The lookup index, which is derived from one release and can be rebuilt."""
