"""The explorer's view functions."""
