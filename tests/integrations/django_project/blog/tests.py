"""Run by Django's own test runner, from tests/integrations/test_django.py."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

from django.db import connection, connections, transaction
from django.test import TestCase, TransactionTestCase

from blog.models import Comment, Person, Post, Review, Tag
from bm25db import Index, OptionError
from bm25db.integrations.django import open_index

index = open_index()


class Following(TestCase):
    databases = "__all__"

    def setUp(self):
        assert len(index) == 0  # Nothing is left of another test.
        self.ann = Person.objects.create(name="Ann")
        self.trip = Post.objects.create(title="Kayak trip", author=self.ann)
        self.sale = Post.objects.create(title="Sale", body="An old red kayak")

    def test_fields_and_relations(self):
        written = datetime(2024, 5, 1, 23, 30, tzinfo=UTC)
        Post.objects.filter(pk=self.trip.pk).update(
            written=written, price=Decimal("9.9"), extra={"a": [1]}, body="2024-05-01 10:00"
        )
        self.trip.tags.create(name="sea")
        self.trip.comments.create(text="Splendid")
        assert index.get(self.trip.pk) == {
            "id": self.trip.pk,
            "title": "Kayak trip",
            "body": "2024-05-01 10:00",
            "written": written,
            "price": Decimal("9.9"),
            "extra": {"a": [1]},
            "author": {"name": "Ann"},
            "tags": [{"name": "sea"}],
            "comments": [{"text": "Splendid"}],
        }
        Tag.objects.update(name="ocean")
        self.ann.delete()
        assert (index.search("ocean").objects(), index.count("ann")) == ([self.trip], 0)

    def test_a_rollback_takes_the_rows_and_the_documents(self):
        with transaction.atomic():
            Post.objects.create(title="Paddle")
            index.add({"id": "help", "text": "paddle"})
            assert index.count("paddle") == 2
            transaction.set_rollback(True)
        assert (index.count("paddle"), index.check()) == (0, [])

    def test_objects(self):
        index.follow(Person, ["name"], prefix="person ")
        index.add({"id": "help", "text": "kayak"})
        results = index.search("kayak")
        with self.assertNumQueries(1):
            assert results.objects() == [self.trip, self.sale]
        with self.assertNumQueries(1):
            assert results.objects(Post.objects.select_related("author"))[0].author.name == "Ann"
        assert set(index.search("ann").objects()) == {self.ann, self.trip}
        assert index.search("ann").objects(Person) == [self.ann]
        self.trip.delete()
        assert results.objects() == [self.sale]
        self.assertRaisesRegex(OptionError, "does not follow blog.Tag", results.objects, Tag)

    def test_within(self):
        index.follow(Person, ["name"], prefix="person ")
        posts = Post.objects.all()
        for within, found in [
            (posts.filter(title__iregex="^k"), {self.trip}),
            (self.ann.post_set, {self.trip}),
            (posts.none(), set()),
            (posts.order_by("-pk")[:1], {self.sale}),
            (posts.filter(author=None).values_list("pk", flat=True), {self.sale}),
            (posts.filter(author=None).union(posts.filter(title="Kayak trip")), {self.trip, self.sale}),
            ([Person.objects.all(), self.sale.pk], {self.ann, self.sale}),
        ]:
            assert set(index.search("kayak ann", within=within).objects()) == found
        for within, message in [
            (Comment.objects.all(), "does not follow"),
            (posts.values_list("author"), "whole Post objects"),
            (posts.values_list("author__id"), "whole Post objects"),
            (posts.using("other"), "open_index..other"),
        ]:
            self.assertRaisesRegex(OptionError, message, index.search, "kayak", within=within)
        with Index(":memory:") as apart:
            self.assertRaisesRegex(OptionError, "pass the ids", apart.search, "kayak", within=posts)

    def test_a_child_model(self):
        review = Review.objects.create(title="Oars", verdict="fine", author=self.ann)
        assert index.search("oars kayak", within=Review.objects.all()).objects(Review) == [review]
        self.assertRaisesRegex(OptionError, "'post_ptr.title'", index.follow, Review, ["title"], prefix="r")
        index.follow(Review, ["verdict", "post_ptr.title", "author.name"], prefix="r")
        assert index.search("+fine +oars +ann").objects() == [review]

    def test_wrong_fields_are_named(self):
        for paths, message in [
            (["titel"], "no field 'titel'"),
            (["tags"], "'tags.name'"),
            (["title.name"], "leads to no one model"),
            (["votes.object_id"], "condition"),
            ("title", "in a list"),
        ]:
            self.assertRaisesRegex(OptionError, message, index.follow, Post, paths)
        self.assertRaisesRegex(OptionError, "no SQLite database", open_index, "unknown")
        assert index.count("kayak") == 2

    def test_another_database_whose_index_is_made_in_a_transaction(self):
        other = open_index("other")
        for _ in range(2):
            with transaction.atomic("other"):
                assert len(other) == 0
                other.follow(Tag, ["name"])
                tag = Tag.objects.using("other").create(name="sea")
                assert other.search("sea").objects() == other.search("sea").objects(Tag) == [tag]
                transaction.set_rollback(True, "other")


class Committing(TransactionTestCase):
    def test_each_thread_has_its_own_transaction(self):
        def work(number):
            try:
                post = Post.objects.create(title=f"kayak n{number}x")
                return index.search(f"n{number}x", spellings=False).objects() == [post]
            finally:
                connections.close_all()

        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(work, range(12)))
            with transaction.atomic():
                Post.objects.create(title="paddle")
                assert (index.count("paddle"), pool.submit(index.count, "paddle").result()) == (1, 0)
        connection.close()
        assert (index.count("kayak"), index.check()) == (12, [])

    def test_the_indexs_transaction_is_atomic(self):
        with self.assertRaises(KeyError), index.transaction():
            Post.objects.create(title="kayak").tags.create(name="sea")
            index.add({"id": "help", "text": "kayak"})
            raise KeyError
        assert (Post.objects.count(), len(index)) == (0, 0)
