"""The CPU schedule: skewed tiles in the user's own arrays, with threads as a pipeline."""
