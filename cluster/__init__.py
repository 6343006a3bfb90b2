"""Hardware, storage and Ray."""
