"""Chat templates, and the loss masks of their prompts."""
