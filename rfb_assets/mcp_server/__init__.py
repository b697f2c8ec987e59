"""The MCP server, which exposes the queries as Model Context Protocol tools."""
