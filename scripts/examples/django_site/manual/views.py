from django.shortcuts import render
from django.urls import path

from bm25db.integrations.django import open_index

PER_PAGE = 5


def search(request):
    query, chosen, number = (request.GET.get(name, "") for name in ("q", "in", "page"))
    number = max(int(number), 1) if number.isdecimal() and len(number) < 5 else 1
    results = open_index().search(
        query,
        prefix=True,
        where={"page.name": chosen} if chosen else None,
        facets={"page.name": {"exclude_own": True}},
        snippets={"title": 200, "text": 240},
        total=True,
        limit=PER_PAGE,
        offset=(number - 1) * PER_PAGE,
    )
    context = {
        "query": query,
        "chosen": chosen,
        "results": results,
        "pages": list(results.facets["page.name"].items()),
        "previous": number - 1,
        "next": number + 1 if number * PER_PAGE < results.total else None,
    }
    return render(request, "search.html", context)


urlpatterns = [path("", search)]
