SECRET_KEY = "test"
INSTALLED_APPS = ["django.contrib.contenttypes", "blog"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
TIME_ZONE = "Asia/Tokyo"
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db", "TEST": {"NAME": "test-site.db"}},
    "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": "other.db"},
}
