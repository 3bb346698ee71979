from django_aiui.db import Threads

workers = Threads("media", 4)
"""For decoding, resizing and storage, which would hold up the event loop or its short queries."""
