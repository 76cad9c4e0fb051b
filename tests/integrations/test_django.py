"""Each test has a Django project of its own, since Django's settings belong to the whole process."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bm25db import Index

pytest.importorskip("django", reason="needs the extra django")

ROOT = Path(__file__).parents[2]


def manage(folder, *arguments, **variables):
    variables |= {"DJANGO_SETTINGS_MODULE": "settings", "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-m", "django", *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def shell(folder, code, **variables):
    return manage(folder, "shell", "-v0", "-c", code, **variables)


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("django_project"), tmp_path / "project"))


def test_a_projects_own_tests_pass_and_leave_its_database_alone(project):
    assert re.search(r"Ran 9 tests.*\s+OK", manage(project, "test"))
    assert list(project.glob("*.db")) == []


def test_a_search_before_the_first_migration_says_so(project):
    with pytest.raises(AssertionError, match=r"blog\.Post; run `manage\.py migrate`"):
        shell(project, "from bm25db.integrations.django import open_index; open_index().search('kayak')")


MIGRATING = """
from django.apps import apps
from django.db import connection, migrations as m, models
from django.db.migrations.state import ProjectState
from blog.models import *

index = open_index()
post = Post.objects.create(title="Trip", body="kayak", author=Person.objects.create(name="Ann"))
post.tags.create(name="sea")
post.comments.create(text="Splendid")
state = ProjectState.from_apps(apps)

def migrate(*operations):
    global state
    migration = m.Migration("next", "blog")
    migration.operations = operations
    with connection.schema_editor() as editor:
        state = migration.apply(state.clone(), editor)
    assert index.check() == []
    return index.get(1)

def change(sql):
    connection.cursor().execute(sql)

before = index.get(1)
assert before == migrate(
    m.RenameField("post", "body", "text"), m.RenameField("post", "author", "writer"),
    m.RenameField("post", "tags", "labels"), m.RenameModel("Tag", "Label"), m.RenameModel("Comment", "Reply"),
    m.AddField("post", "seen", models.IntegerField(default=0)), m.AlterModelTable("post", "posts"),
    m.AlterModelTable("post", None),
)
change("UPDATE blog_post SET text = 'canoe'")
change("UPDATE blog_label SET name = 'lake'")
assert index.ids("+canoe +lake +ann +splendid") == ["1"]
try:
    migrate(m.RemoveField("post", "text"), m.RunSQL("wrong"))
except Exception:
    assert index.ids("canoe") == ["1"]
else:
    raise AssertionError
left = migrate(
    m.RemoveField("post", "text"), m.RemoveField("post", "writer"), m.RemoveField("post", "labels"),
    m.DeleteModel("Reply"),
)
assert list(left) == ["id", "title", "written", "price", "extra"], left
change("UPDATE blog_post SET title = 'Voyage'")
print(index.ids("voyage"), index.ids("canoe"))
"""


def test_what_is_followed_keeps_up_with_renames_and_removals(project):
    manage(project, "migrate", "--run-syncdb")
    assert shell(project, MIGRATING) == "['1'] []\n"


def test_migrate_takes_on_the_new_code(project):
    models = project / "blog/models.py"
    models.write_text(models.read_text().replace("open_index()", 'open_index(fields=["title", "body"])'))
    manage(project, "makemigrations", "blog")
    manage(project, "migrate")
    shell(project, "from blog.models import *; Post.objects.create(title='Trip', body='kayak'); len(open_index())")
    models.write_text(models.read_text().replace("body", "text"))
    (project / "blog/migrations/0002_rename.py").write_text(
        "from django.db import migrations\n"
        "class Migration(migrations.Migration):\n"
        "    dependencies = [('blog', '0001_initial')]\n"
        "    operations = [migrations.RenameField('post', 'body', 'text')]\n"
    )
    manage(project, "migrate")
    with Index(project / "site.db", readonly=True) as index:
        assert [hit.document["text"] for hit in index.search("text:kayak")] == ["kayak"]


BROWSING = """
from django.test import Client
from manual.models import Page

page = Page.objects.create(name="Boats & <more>")
for number in range(7):
    page.section_set.create(title=f"Trip {number}", text="A <b>zebrafish</b> passed")

def shown(**parameters):
    return Client(SERVER_NAME="localhost").get("/", parameters).content.decode()

first = shown(q="zebraf")
assert "7 found" in first and first.count("&lt;b&gt;<mark>zebrafish</mark>") == 5 and "page=2" in first
assert "Boats &amp; &lt;more&gt; (7)" in first
last = shown(page=2, **{"in": page.name})
assert last.count("<article>") == 2 and "Next" not in last and "Previous" in last
assert "<script>x" not in shown(q='"><script>x', page="-1")
print(" 0 found" not in shown(q="snippets").replace(">", " "))
"""


def test_the_example_site(tmp_path):
    site, database = ROOT / "scripts/examples/django_site", str(tmp_path / "site.db")
    manage(site, "migrate", SITE_DATABASE=database)
    assert shell(site, BROWSING, SITE_DATABASE=database) == "True\n"
