from django.db import models

from bm25db.integrations.django import open_index


class Page(models.Model):
    name = models.CharField(max_length=100, unique=True)


class Section(models.Model):
    page = models.ForeignKey(Page, models.CASCADE)
    title = models.CharField(max_length=200)
    text = models.TextField()


open_index().follow(Section, ["title", "text", "page.name"])
