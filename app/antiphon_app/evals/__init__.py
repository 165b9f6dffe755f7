"""`antiphon eval`: scenario files, and running them against an assistant."""
