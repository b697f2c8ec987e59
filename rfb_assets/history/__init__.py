"""The history of the registry: row versions between released months, and the change feed that derives from them."""
