"""The names that people type to filter files, as other desktop search tools have them."""

from collections.abc import Collection

# Each stands for a key of a synced file, unless the index has a key or operator of that very name.
KEYS = {"ext": "extension", "type": "extension", "dir": "folder", "tag": "tags", "subject": "title"}

_TYPES = {
    "mail email": "eml emlx mbox mbx msg",
    "document": "doc docx docm dotx odt fodt ott rtf pdf epub pages",
    "spreadsheet": "xls xlsx xlsm xlsb xltx ods fods ots csv tsv numbers",
    "presentation slides": "ppt pps pptx pptm ppsx potx odp fodp otp",
    "text": "txt text rst md markdown",
    "image picture photo": "jpg jpeg png gif webp heic tif tiff bmp svg",
    "audio music": "mp3 m4a flac ogg opus wav",
    "video": "mp4 m4v mov mkv avi webm",
    "archive": "zip tar tgz 7z rar",
}
_EXTENSIONS = {name: tuple(extensions.split()) for names, extensions in _TYPES.items() for name in names.split()}


def are_of_files(keys: Collection[str]) -> bool:
    return all(key in keys for key in ("path", "folder", "extension"))


def extensions_of(typed: str) -> tuple[str, ...]:
    """What `type:` stands for: the extensions of a kind of file, or one of them. Empty for any other word."""
    return _EXTENSIONS.get(typed) or ((typed,) if any(typed in known for known in _EXTENSIONS.values()) else ())
