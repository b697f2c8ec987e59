"""The HTML pages of `rfb serve`, and the standalone reports. They display query results and compute no metric."""
