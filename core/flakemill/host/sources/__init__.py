"""Sources as the user's machine sees them: pinning, folders and buckets, mirrors."""
