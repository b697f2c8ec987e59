"""Test compatibility with other S3 stores, and the protection of personal data from public access."""

import json

import pytest

from rfb_assets.errors import RfbError
from rfb_assets.s3 import bucket, clients
from rfb_assets.s3.push import push_data_directory
from rfb_assets.settings import Settings
from tests.s3.machines import AUGUST, SEPTEMBER, SimulatedMachine, mark_releases_outdated, publish_month, write_table
from tests.s3.moto_server import PREFIX


@pytest.fixture(autouse=True)
def isolated_client_cache():
    yield
    clients._get_session.cache_clear()
    clients.get_client.cache_clear()


def build_request_url(tmp_path, *lines):
    """Return the request URL and the S3 client that the `.env` `lines` configure. Presigning sends no request."""
    (tmp_path / ".env").write_text("\n".join(["AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=key", *lines]))
    client = clients.get_client(clients.S3Credentials.from_settings(Settings(_env_file=tmp_path / ".env")))
    return client.generate_presigned_url("get_object", {"Bucket": "cnpj", "Key": "x"}).partition("?")[0], client


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["AWS_ENDPOINT_URL_S3=https://t3.storage.dev"], "https://cnpj.t3.storage.dev/x"),
        (["AWS_ENDPOINT_URL=https://fly.storage.tigris.dev"], "https://cnpj.fly.storage.tigris.dev/x"),
        (["AWS_ENDPOINT_URL=http://minio:9000"], "http://minio:9000/cnpj/x"),
        (["AWS_ENDPOINT_URL=https://s3.example", "AWS_S3_ADDRESSING_STYLE=virtual"], "https://cnpj.s3.example/x"),
    ],
)
def test_addressing_style_matches_store(tmp_path, lines, expected):
    assert build_request_url(tmp_path, *lines)[0] == expected


def test_aws_default_region_is_used(tmp_path):
    assert build_request_url(tmp_path, "AWS_DEFAULT_REGION=sa-east-1")[1].meta.region_name == "sa-east-1"


def test_credentials_are_read_from_profile(bucket_client, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[profile cnpj]\naws_access_key_id = id\naws_secret_access_key = key\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    unset_credentials = {"aws_access_key_id": None, "aws_secret_access_key": None}
    SimulatedMachine(tmp_path / "a", bucket_client, aws_profile="cnpj", **unset_credentials).publish_and_push_month(
        AUGUST
    )
    assert bucket_client.read_json("gold/_versao.json")["mes_referencia"] == AUGUST
    with pytest.raises(RfbError, match="outro"):
        SimulatedMachine(tmp_path / "b", bucket_client, aws_profile="outro", **unset_credentials).push()


def test_multipart_copy_omits_condition_unsupported_by_r2(machine_factory, bucket_client, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket, "PART_BYTES", 100)
    machine_factory().publish_and_push_month(
        AUGUST, files={"dim_cnae.parquet": write_table(tmp_path / "large.parquet", "x")}
    )
    assert "x-amz-copy-source-range" in bucket_client.server.headers
    assert "x-amz-copy-source-if-match" not in bucket_client.server.headers


def grant_public_read_access(bucket_client, directory):
    resource = f"arn:aws:s3:::{bucket_client.bucket}/{PREFIX}/{directory}*"
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": resource}
    bucket_client.client.put_bucket_policy(
        Bucket=bucket_client.bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    )


@pytest.mark.parametrize(
    ("public_prefix", "expected_directories"),
    [("", set()), ("raw/_rejeitos/", {"rfb"}), ("gold/", {"rfb", "_rejeitos"})],
    ids=["everything", "rejects", "gold"],
)
def test_personal_data_is_uploaded_only_to_private_prefixes(
    machine_factory, bucket_client, caplog, public_prefix, expected_directories
):
    grant_public_read_access(bucket_client, public_prefix)
    machine_factory().publish_and_push_month(AUGUST)
    assert {key.split("/")[1] for key in bucket_client.list_keys("raw/")} == {
        "bd",
        "_manifestos",
        *expected_directories,
    }
    assert bucket_client.read_release_labels() and ("Anyone can read" in caplog.text) == (len(expected_directories) < 2)


def test_gold_only_uploads_no_raw(machine_factory, bucket_client):
    machine_a = machine_factory()
    machine_a.settings = machine_a.settings.model_copy(update={"rfb_s3_apenas_gold": True})
    publish_month(machine_a.data_paths, AUGUST)
    machine_a.push()
    assert {key.split("/")[0] for key in bucket_client.list_keys()} == {"gold", "_releases", "_historico"}


def test_overwritten_file_is_not_uploaded_and_pull_restores_it(machine_factory, bucket_client):
    machine_a = machine_factory()
    path = publish_month(machine_a.data_paths, AUGUST).get_directory(machine_a.data_paths) / "dim_cnae.parquet"
    original_content = path.read_bytes()
    write_table(path, "overwritten")
    with pytest.raises(RfbError, match=r"dim_cnae\.parquet is neither in"):
        machine_a.push()
    assert not bucket_client.list_keys("_releases/")

    path.write_bytes(original_content)
    machine_a.push()
    write_table(path, "overwritten")
    machine_a.pull_gold()
    assert path.read_bytes() == original_content and not path.stat().st_mode & 0o222


@pytest.mark.parametrize(("gold_only", "expected_directories"), [(None, set()), (False, {"rfb", "_rejeitos"})])
def test_unknown_visibility_requires_opt_in_for_personal_data(bucket_client, tmp_path, gold_only, expected_directories):
    bucket_client.server.unsigned_error = (400, "InvalidArgument")
    machine_a = SimulatedMachine(tmp_path / "a", bucket_client)
    machine_a.settings = machine_a.settings.model_copy(
        update={"raiz_dados": str(machine_a.data_paths.root), "rfb_s3_apenas_gold": gold_only}
    )
    publish_month(machine_a.data_paths, AUGUST)
    push_data_directory(machine_a.data_paths, machine_a.settings, bucket_client.url)
    assert {key.split("/")[1] for key in bucket_client.list_keys("raw/")} == {
        "bd",
        "_manifestos",
        *expected_directories,
    }


def test_outdated_release_is_not_uploaded(machine_factory, bucket_client):
    machine_a = machine_factory()
    outdated_release = publish_month(machine_a.data_paths, AUGUST)
    mark_releases_outdated(machine_a.data_paths)
    with pytest.raises(RfbError, match="personal data"):
        machine_a.push()
    current_release = publish_month(machine_a.data_paths, SEPTEMBER)
    machine_a.push()
    assert bucket_client.list_keys(f"_releases/{current_release.id}/") and not bucket_client.list_keys(
        f"_releases/{outdated_release.id}/"
    )
