"""What can be done to a stream of records."""
