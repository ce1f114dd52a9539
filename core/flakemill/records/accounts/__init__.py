"""What each operation took in, passed on and dropped: its counts, the journal and the ledger."""
