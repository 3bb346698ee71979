"""Sets up a deployment's database, and prints the session keys of a superuser and of users."""

import sys

import django

if __name__ == "__main__":
    django.setup()
    from django.contrib.auth import get_user_model
    from django.core.management import call_command
    from django.db import transaction
    from django.test import Client

    call_command("migrate", verbosity=0)
    with transaction.atomic():
        for number in range(int(sys.argv[1]) + 1):
            rights = dict.fromkeys(("is_staff", "is_superuser"), number == 0)
            browser = Client()
            browser.force_login(get_user_model().objects.create_user(f"user{number}", **rights))
            print(browser.cookies["sessionid"].value)
