"""The policy file: its format, how it is read, and the form in which the services use it."""
