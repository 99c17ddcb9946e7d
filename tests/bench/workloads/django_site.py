"""Serves 500 requests for a page of users, through Django's usual middleware, its ORM and a template."""
import django
from django.conf import settings
from django.core.management import call_command
from django.http import HttpResponse
from django.template import engines
from django.test import Client
from django.urls import path

settings.configure(
    SECRET_KEY="benchmark", ROOT_URLCONF=__name__, ALLOWED_HOSTS=["testserver"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "django.contrib.sessions"],
    MIDDLEWARE=["django.middleware.security.SecurityMiddleware", "django.contrib.sessions.middleware.SessionMiddleware",
                "django.middleware.common.CommonMiddleware", "django.middleware.csrf.CsrfViewMiddleware",
                "django.contrib.auth.middleware.AuthenticationMiddleware"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}])
django.setup()
call_command("migrate", verbosity=0)
users = django.apps.apps.get_model("auth", "User").objects
for number in range(40):
    users.create(username=f"user{number}", email=f"user{number}@example.com")
page = engines["django"].from_string(
    "{% for user in users %}<li>{{ user.username|upper }} {{ user.email }} {{ user.date_joined|date:'Y-m-d' }}"
    "{% if user.is_staff %}!{% endif %}</li>{% endfor %}")


def list_users(request, first):
    return HttpResponse(page.render({"users": users.filter(id__gte=first).order_by("username")}, request))


urlpatterns = [path("users/<int:first>", list_users)]
client = Client()
for number in range(500):
    assert client.get(f"/users/{number % 20}").status_code == 200
