"""The default method. Start reading at method.py."""
