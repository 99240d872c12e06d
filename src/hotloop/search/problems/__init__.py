"""The built-in problems. Each uses only what a user's class can."""
