"""Mail in a folder: .eml, mbox, Maildir and Outlook's .msg."""

import base64
import gzip
import mailbox
import struct
import tracemalloc
from datetime import UTC, datetime
from email.message import EmailMessage

import compressed_rtf
import pytest

from tests.helpers import found

SEPARATOR = b"From ann@example.com Mon Jan  1 10:00:00 2024\n"


def letter(text, **attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "ann@example.com", "Post"
    message.set_content(text)
    for name, data in attachments.items():
        kind = {"maintype": "application", "subtype": "octet-stream"} if isinstance(data, bytes) else {}
        message.add_attachment(data, filename=name.replace("_", "."), **kind)
    return message


def mbox(*texts):
    return b"\n".join(SEPARATOR + bytes(letter(text)) for text in texts)


@pytest.fixture
def read(index, root, write):
    def read(name, data, **options):
        write(name, data)
        index.sync(root, name="n", **options)
        return index.get(f"n/{name}")

    return read


@pytest.mark.parametrize(
    ("label", "codec", "word"),
    [
        ("iso-8859-1", "cp1252", "cœur"),
        ("iso-8859-8-i", "cp1255", "חוזה"),
        ("windows-874", "cp874", "สัญญา"),
        ("ks_c_5601-1987", "cp949", "계약"),
        ("us-ascii", "utf-8", "Köln"),
        ("unknown-8bit", "utf-8", "Köln"),
    ],
)
def test_a_charset_means_what_it_does_to_a_browser(read, label, codec, word):
    data = word.encode(codec)
    halves = " ".join(f"=?{label}?B?{base64.b64encode(half).decode()}?=" for half in (data[:2], data[2:]))
    name = "".join(f"%{byte:02X}" for byte in data)
    head = f"Subject: Re: {halves}\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
    attached = f"\n--b\nContent-Disposition: attachment; filename*={label}''{name}.png\n\n\n--b--"
    document = read("a.eml", f"{head}Content-Type: text/plain; charset={label}\n\n".encode() + data + attached.encode())
    assert (document["title"], document["text"], document["attachments"]) == (f"Re: {word}", word, [f"{word}.png"])


def test_attachments_are_read_and_a_broken_one_is_named(read, index):
    inner = letter("forwarded", deep_txt="flue")
    document = read("a.eml", bytes(letter("cover", page_html=b"<p>boiler", lease_pdf=b"%PDF-", old_eml=inner)))
    assert document["attachments"] == ["page.html", "lease.pdf", "old.eml", "deep.txt"]
    assert "the attachment lease.pdf" in document["not_read"]
    assert index.count("+cover +forwarded +flue +lease") == 1
    assert index.search("boiler", snippets=True)[0].location.heading == "page.html"


def test_attachments_have_limits(read):
    message = letter("innermost")
    for _ in range(7):
        message = letter("cover", a_eml=bytes(message))
    document = read("deep.eml", bytes(message))
    assert "nested more than 5" in document["not_read"] and "innermost" not in document["text"]
    packed = {f"a{number}_gz": gzip.compress(b"word " * 8000) for number in range(9)}
    document = read("large.eml", bytes(letter("cover", **packed)), max_size=50_000)
    assert "limit" in document["not_read"] and document["text"] == "cover\n"


@pytest.mark.parametrize("name", ["mail.mbox", "Inbox"])
def test_messages_of_an_mbox_keep_their_ids(index, root, write, name):
    write(name, mbox("kayak", "canoe\n\nFrom 10:00 on\nwe row\n>From there", "raft", "raft"))
    assert index.sync(root).added == 3
    (hit,) = index.search("canoe")
    assert (hit.document["path"], hit.document["text"]) == (name, "canoe\n\nFrom 10:00 on\nwe row\nFrom there\n")
    raft = found(index, "raft")
    flagged = mbox("raft", "punt").replace(b"Subject", b"Status: RO\nSubject").replace(b"\n", b"\r\n")
    write(name, flagged + mbox("kayak").replace(b"Subject", b"X-Mozilla-Status: 0009\nSubject"))
    summary = index.sync(root)
    assert (summary.added, summary.changed, summary.removed, summary.unchanged) == (1, 0, 2, 1)
    assert found(index, "raft") == raft
    write(name, b"\0" * 100)
    assert (index.sync(root).failed, len(index)) == (1, 2)


def test_an_mbox_is_opened_only_if_the_index_differs(index, root, write, monkeypatch):
    write("a.mbox", mbox("kayak", "canoe", "raft"))
    index.sync(root)
    write("a.mbox", mbox("kayak", "canoe"))
    index.sync(root, progress=lambda step: step.key != "a.mbox")
    assert index.sync(root).removed == 1
    index.delete(*found(index, "kayak"))
    index.sync(root)
    monkeypatch.setattr("bm25db.ingest.files.reading", lambda _: pytest.fail("opened it"))
    assert (index.sync(root).unchanged, len(index)) == (2, 2)


def test_an_mbox_need_not_fit_in_memory(index, root, write):
    write("a.mbox", mbox("warm up"))
    index.sync(root, max_size=2000)
    write("a.mbox", mbox("kayak") + (b"-" * 999 + b"\n") * 20_000 + mbox("canoe"))
    tracemalloc.start()
    try:
        summary = index.sync(root)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert len(found(index, "kayak canoe")) == 2
    assert "only its first 2,000 bytes" in summary.notes[0].message


def test_a_message_of_a_maildir_keeps_its_id_when_it_is_read(index, root, write):
    box = mailbox.Maildir(root / "Mail")
    key = box.add(letter("kayak"))
    box.add_folder("Sent").add(letter("canoe"))
    write("Mail/tmp/half", "From: bob\n\nraft")
    write("Mail/dovecot-uidlist", "3 V1")
    assert index.sync(root, name="n").added == 2
    (root / "Mail/new" / key).rename(root / "Mail/cur" / f"{key}!2,S")
    assert index.sync(root, name="n").changed == 1
    document = index.get(f"n/Mail/cur/{key}")
    assert (document["title"], document["path"]) == ("Post", f"Mail/cur/{key}!2,S")
    assert index.count("+sent +canoe") == 1


def compound(tree):
    """A compound file of nested dicts, with every stream in the mini stream."""
    end, free, entries, mini, mini_table = 0xFFFFFFFE, 0xFFFFFFFF, [], bytearray(), []

    def chain(table, size, unit):
        start, count = len(table), -(-size // unit)
        table += [*range(start + 1, start + count), end][:count]
        return start if count else end

    def add(items):
        if not items:
            return free
        (name, value), number = items[0], len(entries)
        entries.append(entry := [name, 1, free, free, 0, 0])
        if isinstance(value, dict):
            entry[3] = add(list(value.items()))
        else:
            entry[1], entry[4], entry[5] = 2, chain(mini_table, len(value), 64), len(value)
            mini.extend(value + bytes(-len(value) % 64))
        entry[2] = add(items[1:])
        return number

    add([("Root Entry", tree)])
    entries[0][1], entries[0][4], entries[0][5] = 5, 1, len(mini)
    folder = b"".join(
        struct.pack("<64sHBB3I36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, free, *rest)
        for name, kind, *rest in entries
    )
    table, parts = [0xFFFFFFFD], [bytes(mini), struct.pack(f"<{len(mini_table)}I", *mini_table), folder]
    _, second, third = (chain(table, len(part), 512) for part in parts)
    numbers = (0x3E, 3, 0xFFFE, 9, 6, 0, 1, third, 0, 4096, second, third - second, end, 0, 0)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x10I", *numbers)
    sectors = [part + bytes(-len(part) % 512) for part in parts]
    return b"".join([header.ljust(512, b"\xff"), struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff"), *sectors])


def properties(header, values):
    numbers = b"".join(struct.pack("<IIQ", tag, 0, value) for tag, value in values.items() if isinstance(value, int))
    return {"__properties_version1.0": bytes(header) + numbers} | {
        f"__substg1.0_{tag:08X}": value.encode("utf-16-le") if isinstance(value, str) else value
        for tag, value in values.items()
        if not isinstance(value, int)
    }


def test_outlook(read):
    inner = properties(24, {0x0037001F: "Earlier", 0x10130102: b"<p>c\x9cur", 0x3FDE0003: 28591})
    own = {0x0037001E: "Договор".encode("cp1251"), 0x3FFD0003: 1251, 0x1000001F: "cover", 0x00390040: 116444736 * 10**9}
    own |= {0x0C1A001F: "Ann", 0x0C1F001F: "/O=FIRM/CN=ANN", 0x5D01001F: "ann@example.com"}
    below = {
        "__recip_version1.0_#00000000": properties(8, {0x0C150003: 2, 0x3001001F: "Bob"}),
        "__attach_version1.0_#00000000": properties(8, {0x3707001F: "a.txt", 0x37010102: b"boiler"}),
        "__attach_version1.0_#00000001": properties(8, {0x3701000D: inner}),
    }
    document = read("a.msg", compound(properties(32, own) | below))
    assert [document[key] for key in ("title", "from", "cc", "date", "attachments")] == [
        "Договор",
        "Ann <ann@example.com>",
        "Bob",
        datetime(1970, 1, 1, tzinfo=UTC),
        ["a.txt"],
    ]
    assert document["text"].split() == ["cover", "boiler", "Earlier", "cœur"]
    assert read("de.msg", "set greeting Hallo")["text"] == "set greeting Hallo"
    assert read("cut.msg", compound(properties(32, own))[:700])["not_read"]


def test_outlook_with_only_rich_text(read):
    pytest.importorskip("anydoc", reason="needs the office extra")
    packed = compressed_rtf.compress(rb"{\rtf1\ansi {\b kayak} trip\par}")
    assert read("a.msg", compound(properties(32, {0x10090102: packed})))["text"].split() == ["kayak", "trip"]


def test_spaces_after_a_header_change_nothing(read):
    data = b"\nContent-Type: text/plain; charset=utf-8 \nContent-Transfer-Encoding: quoted-printable \n\nK=C3=B6ln"
    assert read("a.eml", data)["text"] == "Köln"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_spaces_after_a_soft_line_break_do_not_split_the_word(read, line_end):
    data = "Content-Transfer-Encoding: Quoted-Printable\n\nkay= \t\nak in Köln =3D=20\nfun".encode()
    assert read("a.eml", data.replace(b"\n", line_end))["text"].split() == ["kayak", "in", "Köln", "=", "fun"]


@pytest.mark.parametrize("name", ["old.mbox", "Inbox"])
@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_an_mbox_reads_the_same_with_any_line_ends(index, root, write, name, line_end):
    data = mbox(*(f"kayak {number}\n" + "and more\n" * 900 for number in range(20)))
    write(name, data.replace(b"\n", line_end))
    assert index.sync(root).added == 20
    write(name, data)
    assert index.sync(root).unchanged == 20


def test_long_links_do_not_make_the_plain_alternative_count(read):
    message = letter("View online: https://example.com/" + "x" * 200)
    message.add_alternative("<p>Your parcel arrives on Monday", subtype="html")
    assert read("a.eml", bytes(message))["text"] == "Your parcel arrives on Monday"


def test_an_attachment_is_read_by_its_type_if_its_name_tells_nothing(read):
    message = letter("cover")
    message.add_attachment(b"<p>boiler", maintype="text", subtype="html", filename="Offer 1.2.2024")
    message.add_attachment(bytes(letter("flue")), maintype="message", subtype="rfc822", cte="base64")
    message.add_attachment(b"\x78\x9f\x3e\x22\0\0", maintype="application", subtype="ms-tnef", filename="winmail.dat")
    document = read("a.eml", bytes(message))
    assert document["text"].split() == ["cover", "boiler", "Post", "ann@example.com", "flue"]
    assert "winmail.dat" in document["not_read"]


def test_thunderbirds_index_is_no_document(read):
    assert read("Inbox.msf", '// <!-- <mdb:mork:z v="1.4"/> -->\n<(81=Deleted subject)>') is None


def test_apple_mail(read):
    data = bytes(letter("Köln"))
    document = read("1.emlx", b"%d   \n%s<?xml version='1.0'?><plist/>" % (len(data), data))
    assert (document["title"], document["text"]) == ("Post", "Köln\n")


@pytest.mark.parametrize(
    ("locale", "codec", "subject"), [(1058, "cp1251", "Їжа"), (1028, "cp950", "會議"), (1029, "cp1250", "Řeč")]
)
def test_outlook_without_a_code_page_is_read_in_that_of_its_locale(read, locale, codec, subject):
    assert (
        read("a.msg", compound(properties(32, {0x0037001E: subject.encode(codec), 0x3FF10003: locale})))["title"]
        == subject
    )


def test_a_message_is_known_by_its_headers_where_its_name_says_nothing(read):
    headers = "Subject: Visit\r\n on Monday\r\nFrom: ann@example.com\r\n"
    document = read("17", f"{headers}Message-ID: <1@example.com>\r\nContent-Transfer-Encoding: base64\r\n\r\nbW9vbg==")
    assert (document["title"], document["text"]) == ("Visit on Monday", "moon")
    assert "from" not in read("fix.patch", f"{headers}\r\nReceived: yes")
