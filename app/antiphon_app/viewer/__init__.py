"""The trace viewer: one page, served live at `/traces` or written out as a single file."""
