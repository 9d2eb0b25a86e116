"""The page that steps through forward, backward and the update."""
