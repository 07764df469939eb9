"""Messages to addresses that callers name: an obligation's callback, and A2A's push notifications."""
