import re
from pathlib import Path

from django.db import migrations

DOCS = Path(__file__).parents[5] / "docs"
MARKUP = re.compile(r"(?s)```.*?```|\]\([^)]*\)|[`*|[]|---")


def load(apps, schema_editor):
    for file in sorted(DOCS.glob("*.md")):
        prose = MARKUP.sub("", file.read_text("utf-8"))
        sections = [part.partition("\n") for part in re.split(r"(?m)^#+ ", prose)[1:]]
        page = apps.get_model("manual", "Page").objects.create(name=sections[0][0])
        for title, _, text in sections:
            page.section_set.create(title=title, text=text.strip())


class Migration(migrations.Migration):
    dependencies = (("manual", "0001_initial"),)
    operations = (migrations.RunPython(load),)
