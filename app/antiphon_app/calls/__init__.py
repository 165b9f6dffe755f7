"""A call as the user's program sees it, and the behaviours that a config alone can add to one."""
