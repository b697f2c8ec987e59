import json

from rfb_assets.storage.checksums import FileHashCache
from rfb_assets.storage.files import get_file_signature


def test_stored_entry_is_valid_until_its_file_changes(tmp_path):
    (path := tmp_path / "table").write_text("v1")
    stored = {"formato": 1, "arquivos": {"table": [*get_file_signature(path), "hash"]}}
    (tmp_path / "cache.json").write_text(json.dumps(stored))
    cache = FileHashCache(tmp_path, tmp_path / "cache.json")
    assert cache.get_hash("table", get_file_signature(path)) == "hash"
    path.write_text("v2 is longer")
    assert cache.get_hash("table", get_file_signature(path)) is None


def test_save_merges_entries_of_two_caches_and_drops_deleted_files(tmp_path):
    caches = {name: FileHashCache(tmp_path, tmp_path / "cache.json") for name in ("deleted", "a", "b")}
    for name, cache in caches.items():
        (tmp_path / name).touch()
        cache.set_hash(name, get_file_signature(tmp_path / name), "hash")
    caches["deleted"].save()
    (tmp_path / "deleted").unlink()
    caches["a"].save()
    caches["b"].save()
    assert json.loads((tmp_path / "cache.json").read_text())["arquivos"].keys() == {"a", "b"}
