"""Who may use which route: the key, client secrets, and allowed origins and hosts."""
