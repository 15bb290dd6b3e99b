"""Protocol buffers and stored graphs."""
