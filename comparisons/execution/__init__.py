"""Worker processes, batches on an executor, and progress display."""
