"""What ties the apps into one service: settings, URLs and the ASGI application."""
