import os
import secrets
from pathlib import Path

DEBUG = True
SECRET_KEY = secrets.token_hex()  # The site signs nothing that must outlive it.
INSTALLED_APPS = ["manual"]
ROOT_URLCONF = "manual.views"
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": os.environ.get("SITE_DATABASE", Path(__file__).with_name("site.db")),
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "init_command": "PRAGMA journal_mode=WAL"},
    }
}
