#!/usr/bin/env python
"""The `django-aiui` command, under the name that Django developers expect."""

from aiui_site.cli import main

if __name__ == "__main__":
    main()
