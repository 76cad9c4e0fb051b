import uuid

from django.contrib.contenttypes.fields import GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.db import models

from bm25db.integrations.django import open_index


class Person(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=32, db_column="full_name")


class Tag(models.Model):
    name = models.TextField(unique=True)


class Vote(models.Model):
    content_type = models.ForeignKey(ContentType, models.CASCADE)
    object_id = models.IntegerField()


class Post(models.Model):
    title = models.TextField()
    body = models.TextField(default="")
    written = models.DateTimeField(null=True)
    price = models.DecimalField(max_digits=6, decimal_places=2, null=True)
    extra = models.JSONField(null=True)
    author = models.ForeignKey(Person, models.SET_NULL, null=True)
    tags = models.ManyToManyField(Tag)
    votes = GenericRelation(Vote)


class Review(Post):
    verdict = models.TextField()


class Comment(models.Model):
    post = models.ForeignKey(Post, models.CASCADE, related_name="comments")
    text = models.TextField()


FOLLOWED = ["title", "body", "written", "price", "extra", "author.name", "tags__name", "comments.text"]
open_index().follow(Post, FOLLOWED)
