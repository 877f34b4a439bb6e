"""The local page: server-rendered, read-only, and with no script at all."""
