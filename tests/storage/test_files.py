import pytest
import sqlalchemy

from rfb_assets.storage.files import skip_if_disk_full


def test_full_sqlite_database_is_skipped_with_a_warning(caplog):
    engine = sqlalchemy.create_engine("sqlite://")
    with skip_if_disk_full("the event log"), engine.connect() as connection:
        connection.exec_driver_sql("pragma max_page_count = 1")
        connection.exec_driver_sql("create table events as select zeroblob(100000)")
    engine.dispose()
    assert "The disk is full, so the event log was not updated" in caplog.text


def test_os_error_is_classified_by_errno_and_not_by_file_name(tmp_path):
    with pytest.raises(FileNotFoundError), skip_if_disk_full("the file"):
        (tmp_path / "No space left on device").read_text()
