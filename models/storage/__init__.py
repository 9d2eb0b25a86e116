"""Model files: what they hold, how they are written, and how they become models again."""
