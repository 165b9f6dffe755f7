"""`antiphon doctor`: checks that change nothing and download nothing."""
